"""The debts that were open on given days, as known then, and when each is likely to be paid."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from duecast.core.as_known import profiles_on
from duecast.core.calendar import Calendar
from duecast.core.debt import Debt
from duecast.core.events import Event
from duecast.core.hindsight import entries_of
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.tokens import Token
from duecast.core.units import DAY_US, ONE_E4
from duecast.ledger.events import events_by_user
from duecast.ledger.shards import map_shards
from duecast.portfolio.payment_times import PaymentTimes

SHARD_ROWS, MOST_PROCESSES = 50_000, 4
DEBTS_AT_ONCE = 8192

_DEBTS = pl.Schema(
    {
        "day": pl.Int32,
        "user_id": pl.String,
        "transaction_id": pl.String,
        "currency": pl.String,
        "unpaid_e4": pl.Int128,
        "terms": pl.Int32,
        "days_late": pl.Int32,  # negative before the due day
        "mean_delay": pl.Float64,  # of the user's last settled debts
    }
)
_RECEIPTS = pl.Schema(
    {"user_id": pl.String, "transaction_id": pl.String, "paid_day": pl.Int32, "paid": pl.Float64}
)


class OpenDebts(NamedTuple):
    debts: pl.DataFrame  # a row for each day and debt, with the columns of `PaymentTimes.of`
    receipts: pl.DataFrame  # what was paid on them


def open_debts(
    ledger: pl.DataFrame, days: Sequence[int], end: datetime, model: Path, calendar: Calendar
) -> OpenDebts:
    """Only what was known before `end` is used."""
    work = partial(_of_shard, days, end, model, calendar)
    parts = map_shards(work, ledger, SHARD_ROWS, MOST_PROCESSES)
    return OpenDebts(*map(pl.concat, zip(*parts, strict=True)))


def _of_shard(
    days: Sequence[int], end: datetime, model: Path, calendar: Calendar, ledger: pl.DataFrame
) -> OpenDebts:
    times, frames, receipts = PaymentTimes(model), [], list[tuple[Any, ...]]()
    facts, rows = list[tuple[Any, ...]](), list[DelayRow]()

    def predict() -> None:
        debts = pl.DataFrame(facts, _DEBTS, orient="row")
        frames.append(debts.hstack(times.of(rows, debts["terms"], debts["days_late"])))
        facts.clear()
        rows.clear()

    for events in events_by_user(ledger, end):
        seen = set()
        for day, profile in profiles_on(events, days, calendar):
            mean_delay = _mean_delay(profile) if profile.debts else None
            for debt in filter(_is_unpaid, profile.debts.values()):
                drawn, terms = debt.transaction, debt.due_day - debt.created_local_us // DAY_US
                key = drawn.user_id, drawn.transaction_id
                facts.append(
                    (
                        day,
                        *key,
                        drawn.currency,
                        debt.unpaid_e4,
                        terms,
                        debt.days_late(day),
                        mean_delay,
                    )
                )
                rows.append(delay_row(profile, (day + 1) * DAY_US, debt))
                seen.add(drawn.transaction_id)
        receipts += _receipts(events, seen, calendar) if seen else ()
        if len(rows) >= DEBTS_AT_ONCE:
            predict()
    predict()
    return OpenDebts(pl.concat(frames), pl.DataFrame(receipts, _RECEIPTS, orient="row"))


def _is_unpaid(debt: Debt) -> bool:
    return debt.unpaid_e4 > 0


def _mean_delay(profile: CreditProfile) -> float | None:
    delays = np.frombuffer(profile.history.window, np.float32)[Token.DELAY :: len(Token)]
    return float(delays.mean()) if len(delays) else None


def _receipts(
    events: list[Event], wanted: set[str], calendar: Calendar
) -> Iterator[tuple[Any, ...]]:
    """As it proved: a payment that bounced is none."""
    profile, paid_e4 = CreditProfile(), dict.fromkeys(wanted, 0)
    for entry in entries_of(events):
        for debt in profile.apply(entry, calendar):
            key = debt.transaction.transaction_id
            if key in wanted and (more_e4 := debt.paid_e4 - paid_e4[key]):
                paid_e4[key] = debt.paid_e4
                yield events[0].user_id, key, calendar.day_at(entry.order[0]), more_e4 / ONE_E4
