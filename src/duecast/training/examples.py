"""Training examples, made by replaying events through the serving code."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from math import inf

import numpy as np
import torch
from torch import Tensor

from duecast.core.account import Account
from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS, Debt, Outcome
from duecast.core.events import Event
from duecast.core.tokens import TOKEN_COLUMNS
from duecast.core.view import View, stack_views
from duecast.errors import DuecastError, InvalidEventError
from duecast.model.heads import Labels

_STACK_VIEWS = 8192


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

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def created(self) -> Tensor:
        return self.context[:, 0]

    def batch(self, rows: Tensor) -> tuple[tuple[Tensor, ...], Labels]:
        """The model's inputs, with the transaction itself as the only candidate."""
        lengths = self.lengths[rows]
        index = torch.arange(max(int(lengths.max()), 1), device=rows.device)
        # The last token is all zeros.
        tokens = self.tokens[torch.where(index < lengths, self.starts[rows, None] + index, -1)]
        inputs = (tokens, lengths, self.context[rows], self.candidates[rows])
        return inputs, self.labels.of(rows)

    def to(self, device: torch.device) -> "Examples":
        tensors = self.tokens, self.starts, self.lengths, self.context, self.candidates
        tokens, starts, lengths, context, candidates = (each.to(device) for each in tensors)
        labels = Labels(*(each.to(device) for each in self.labels))
        return Examples(
            tokens, starts, lengths, context, candidates, labels, self.users, self.end_day
        )


def build_examples(
    histories: Iterable[list[Event]], until: datetime | None, calendar: Calendar
) -> Examples:
    """`histories` holds each user's events. Those from `until` on are ignored."""
    views, users, last_day = _Views(), 0, 0
    delays = array("f")
    for history in histories:
        events = [event for event in history if until is None or event.at < until]
        if not events:
            continue
        events.sort(key=lambda event: event.order)
        users, last_day = users + 1, max(last_day, calendar.day(events[-1].at))
        for view, delay in _replay(events, calendar):
            views.add(view)
            delays.append(delay)
    if not delays or min(delays) == inf:
        when = f" before {until.astimezone(calendar.zone).date()}" if until else ""
        raise DuecastError(f"no transaction was settled{when}, so there is nothing to learn from")

    # Silence after the last event is more likely the end of the export than everyone defaulting.
    end_day = min(last_day + 1, calendar.day(until)) if until else last_day + 1
    tokens, lengths, context, candidates = views.tensors()
    delay_days = torch.frombuffer(delays, dtype=torch.float32)
    closed, horizon = delay_days.isfinite(), end_day - candidates[:, 0, 3]
    age = end_day - context[:, 0]
    labels = Labels(
        torch.where(closed, delay_days, horizon.clamp(max=MAX_DELAY_DAYS)),
        closed,
        torch.where(delay_days == MAX_DELAY_DAYS, MAX_DELAY_DAYS, horizon),
        age / age.max().clamp(min=1),
    )
    starts = lengths[:, 0].cumsum(0) - lengths[:, 0]
    return Examples(tokens, starts, lengths, context, candidates, labels, users, end_day)


def _replay(events: list[Event], calendar: Calendar) -> list[tuple[View, float]]:
    """Each transaction's view and signed delay, which is infinite while it is open."""
    account = Account(events[0].user_id, calendar)
    drawn: dict[str, tuple[View, Debt]] = {}
    outcomes: dict[str, Outcome] = {}
    for event in events:
        try:
            added = account.add(event)
        except InvalidEventError as error:
            raise DuecastError(f"user {event.user_id!r}: {error}") from None
        if added is None:
            continue
        if added.view and added.drawn:
            drawn[event.transaction_id] = added.view, added.drawn
        for outcome in added.outcomes:
            outcomes[outcome.transaction.transaction_id] = outcome

    examples = []
    for transaction_id, (view, debt) in drawn.items():
        last = outcomes.get(transaction_id)
        if last is None or not last.closed:
            examples.append((view, inf))
        elif last.settled_at:
            delay = calendar.day(last.settled_at) - debt.due_day
            examples.append((view, min(delay, MAX_DELAY_DAYS)))
        elif last.status == "written_off":
            examples.append((view, MAX_DELAY_DAYS))
    return examples


class _Views:
    """Collects views with no padding and no Python object for each."""

    def __init__(self) -> None:
        self._tokens = bytearray()
        self._waiting: list[View] = []
        self._columns: list[list[Tensor]] = []

    def add(self, view: View) -> None:
        if len(self._waiting) == _STACK_VIEWS:
            self._stack()
        self._tokens += view[0]
        self._waiting.append(view)

    def tensors(self) -> list[Tensor]:
        self._stack()
        self._tokens += bytes(4 * len(TOKEN_COLUMNS))
        tokens = torch.frombuffer(self._tokens, dtype=torch.float32).view(-1, len(TOKEN_COLUMNS))
        return [tokens, *map(torch.cat, zip(*self._columns, strict=True))]

    def _stack(self) -> None:
        _, lengths, context, candidates = stack_views(self._waiting, np.empty(0))
        self._columns.append([torch.tensor(x) for x in (lengths, context, candidates[:, -1:])])
        self._waiting.clear()
