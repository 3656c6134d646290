"""How each of a ledger's debts stands, as the account works it out."""

from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from duecast.core.calendar import Calendar
from duecast.core.debt import Debt
from duecast.core.events import TransactionCreated, known_us
from duecast.core.hindsight import Early, entries_of
from duecast.core.profile import CreditProfile
from duecast.ledger.events import events_by_user
from duecast.ledger.shards import map_shards
from duecast.ledger.table import TIME, from_e4

SHARD_ROWS, MOST_PROCESSES = 100_000, 4
_TIMES = ("created_at", "due_at", "settled_at", "changed_at")
_AMOUNTS = ("amount", "credit_limit", "paid", "credited", "written_off", "open_amount")
_DEBTS = pl.Schema(
    {
        **dict.fromkeys(("user_id", "transaction_id", "currency"), pl.String()),
        **dict.fromkeys((*_TIMES, "due_day", "days_late"), pl.Int64()),
        **dict.fromkeys(_AMOUNTS, pl.UInt64()),
    }
)
_CREDITS = pl.Schema({"currency": pl.String(), "kind": pl.String(), "amount": pl.Int128()})


class Settlements(NamedTuple):
    # `changed_at` is when its last change became known. `due_day` is after any extension or
    # dispute, and `days_late` is the worst at any payment.
    debts: pl.DataFrame
    credits: pl.DataFrame  # credit balances, by the kind of repayment that they came from


def settlements_of(ledger: pl.DataFrame, before: datetime, calendar: Calendar) -> Settlements:
    parts = map_shards(partial(_of_shard, before, calendar), ledger, SHARD_ROWS, MOST_PROCESSES)
    debts, credits = map(pl.concat, zip(*parts, strict=True))
    debts = debts.with_columns(pl.col(_TIMES).cast(TIME), *map(from_e4, _AMOUNTS))
    return Settlements(debts, credits.with_columns(from_e4("amount")))


def _of_shard(before: datetime, calendar: Calendar, ledger: pl.DataFrame) -> Settlements:
    rows, credits, day = (
        list[tuple[Any, ...]](),
        list[tuple[str, str, int]](),
        calendar.day(before) - 1,
    )
    for events in events_by_user(ledger, before):
        profile, touched = CreditProfile(), dict[str, tuple[Debt, int]]()
        for entry in entries_of(events):
            at_us = known_us(entry.event if isinstance(entry, Early) else entry)
            for debt in profile.apply(entry, calendar):
                key = debt.transaction.transaction_id
                is_new = type(entry) is TransactionCreated or key not in touched
                touched[key] = debt, at_us if is_new else max(at_us, touched[key][1])
        rows += [_row(debt, changed_us, day) for debt, changed_us in touched.values()]
        for currency, by_kind in (profile.credits or {}).items():
            credits += [(currency, *pair) for pair in by_kind.items()]
    return Settlements(
        pl.DataFrame(rows, _DEBTS, orient="row"), pl.DataFrame(credits, _CREDITS, orient="row")
    )


def _row(debt: Debt, changed_us: int, day: int) -> tuple[Any, ...]:
    drawn, is_settled = debt.transaction, not (debt.unpaid_e4 or debt.write_off_day)
    return (
        *(drawn.user_id, drawn.transaction_id, drawn.currency, drawn.at_us, drawn.due_at_us),
        *(debt.paid_at_us if is_settled else None, changed_us),
        *(day - debt.days_late(day) if debt.unpaid_e4 else debt.due_day, debt.worst_days),
        *(drawn.amount_e4, drawn.credit_limit_e4, debt.paid_e4, debt.credited_e4),
        *(debt.written_off_e4, debt.unpaid_e4),
    )
