"""Training examples, made by replaying events through the serving code."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from math import inf

import numpy as np
import torch
from torch import Tensor

from duecast.core.as_known import Reliving, in_known_order
from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS, Debt
from duecast.core.events import Event, RepaymentSettled, known_us
from duecast.core.outcome import Outcome
from duecast.core.tokenizer import DelayRow
from duecast.core.tokens import TOKEN_BYTES, Candidate, Context, Token
from duecast.core.units import micros_of
from duecast.errors import DuecastError
from duecast.models.delay.heads import Labels
from duecast.models.delay.inputs import stack_delay_rows

_STACKED_AT_ONCE = 8192
_NEVER_DAYS = 10_000  # a due day put off this far says nothing


@dataclass(frozen=True)
class Examples:
    """One row a transaction: what was known when it was created, and how it turned out."""

    tokens: Tensor  # every row's history, end to end
    starts: Tensor
    lengths: Tensor
    context: Tensor
    candidates: Tensor
    labels: Labels
    users: int
    end_day: int  # the first day of which not all is known
    limited_share: float  # of users, those with a credit limit
    undated_share: float  # of payments, those made on no known day

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def created(self) -> Tensor:
        return self.context[:, Context.NOW]

    def batch(self, rows: Tensor) -> tuple[tuple[Tensor, ...], Labels]:
        """The model's inputs, with the transaction itself as the only candidate."""
        lengths = self.lengths[rows]
        index = torch.arange(max(int(lengths.max()), 1), device=rows.device)
        # The last token is all zeros.
        tokens = self.tokens[torch.where(index < lengths, self.starts[rows, None] + index, -1)]
        inputs = (tokens, lengths, self.context[rows], self.candidates[rows])
        return inputs, self.labels.of(rows)

    def unlabelled(self) -> Examples:
        """As if nothing had fallen due yet."""
        never = torch.full_like(self.labels.delay, -_NEVER_DAYS)
        closed = torch.zeros_like(self.labels.closed)
        return replace(self, labels=self.labels._replace(delay=never, closed=closed, horizon=never))

    def to(self, device: torch.device) -> Examples:
        tensors = self.tokens, self.starts, self.lengths, self.context, self.candidates
        tokens, starts, lengths, context, candidates = (each.to(device) for each in tensors)
        labels = Labels(*(each.to(device) for each in self.labels))
        return replace(
            self,
            tokens=tokens,
            starts=starts,
            lengths=lengths,
            context=context,
            candidates=candidates,
            labels=labels,
        )


def build_examples(
    histories: Iterable[list[Event]], until: datetime | None, calendar: Calendar
) -> Examples:
    """`histories` holds each user's events. Those not known before `until` are ignored."""
    rows, users, limited, last_day = _Rows(), 0, 0, 0
    delays, put_off, until_us = array("f"), array("f"), micros_of(until) if until else inf
    payments = Counter[bool]()  # by whether they are undated
    for history in histories:
        events = [event for event in history if known_us(event) < until_us]
        if not events:
            continue
        events.sort(key=lambda event: event.order)
        users, last_day = users + 1, max(last_day, calendar.day_at(events[-1].at_us))
        limited += any(getattr(event, "credit_limit_e4", None) for event in events)
        payments.update(
            [e.undated for e in events if type(e) is RepaymentSettled and e.kind == "payment"]
        )
        for row, delay, days in _replay(events, calendar):
            rows.add(row)
            delays.append(delay)
            put_off.append(days)
    if not delays:
        when = f" before {until.astimezone(calendar.zone).date()}" if until else ""
        raise DuecastError(f"no transaction was made{when}, so there is nothing to learn from")

    # Silence after the last event is more likely the end of the export than everyone defaulting.
    end_day = min(last_day + 1, calendar.day(until)) if until else last_day + 1
    tokens, lengths, context, candidates = rows.tensors()
    delay_days = torch.frombuffer(delays, dtype=torch.float32)
    closed, horizon = delay_days.isfinite(), end_day - candidates[:, 0, Candidate.DUE_DAY]
    horizon -= torch.frombuffer(put_off, dtype=torch.float32)
    age = end_day - context[:, Context.NOW]
    labels = Labels(
        torch.where(closed, delay_days, horizon.clamp(max=MAX_DELAY_DAYS)),
        closed,
        torch.where(delay_days == MAX_DELAY_DAYS, MAX_DELAY_DAYS, horizon),
        age / age.max().clamp(min=1),
    )
    starts = lengths[:, 0].cumsum(0) - lengths[:, 0]
    shares = limited / users, payments[True] / max(payments.total(), 1)
    return Examples(tokens, starts, lengths, context, candidates, labels, users, end_day, *shares)


def _replay(events: list[Event], calendar: Calendar) -> Iterator[tuple[DelayRow, float, int]]:
    """Each transaction's row, its signed delay, and the days by which its due day has moved.

    The delay is infinite while it is open.
    """
    reliving = Reliving(events[0].user_id, calendar)
    drawn: dict[str, tuple[DelayRow, int]] = {}
    outcomes: dict[str, Outcome] = {}
    for event in in_known_order(events, calendar):
        if effect := reliving.add(event):
            if effect.row and effect.drawn:
                drawn[effect.drawn.transaction.transaction_id] = effect.row, effect.drawn.due_day
            for outcome in effect.outcomes:
                outcomes[outcome.transaction.transaction_id] = outcome

    open_debts = reliving.account.profile.debts
    for transaction_id, (row, due_day) in drawn.items():
        last = outcomes.get(transaction_id)
        if last is None or not last.closed:
            yield row, inf, _last_due_day(open_debts[transaction_id]) - due_day
        elif last.settled_at_us:
            early = min(calendar.day_at(last.settled_at_us) - due_day, 0)
            yield row, last.delay_days or early, 0
        elif last.status == "written_off":
            yield row, MAX_DELAY_DAYS, 0
        else:
            yield row, inf, _NEVER_DAYS


def _last_due_day(debt: Debt) -> int:
    dispute = debt.dispute
    return debt.due_day + (dispute.excused_days(debt.due_day, dispute.until_day) if dispute else 0)


class _Rows:
    """Collects rows with no padding and no Python object for each."""

    def __init__(self) -> None:
        self._tokens = bytearray()
        self._waiting: list[DelayRow] = []
        self._columns: list[list[Tensor]] = []

    def add(self, row: DelayRow) -> None:
        if len(self._waiting) == _STACKED_AT_ONCE:
            self._stack()
        self._tokens += row[0]
        self._waiting.append(row)

    def tensors(self) -> list[Tensor]:
        self._stack()
        self._tokens += bytes(TOKEN_BYTES)
        tokens = torch.frombuffer(self._tokens, dtype=torch.float32).view(-1, len(Token))
        return [tokens, *map(torch.cat, zip(*self._columns, strict=True))]

    def _stack(self) -> None:
        _, lengths, context, candidates = stack_delay_rows(self._waiting, np.empty(0))
        self._columns.append([torch.tensor(x) for x in (lengths, context, candidates[:, -1:])])
        self._waiting.clear()
