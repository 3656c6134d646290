"""A ledger's rows as the events that the engine folds."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

import polars as pl

from duecast.core.events import Event, RepaymentSettled, TransactionCreated
from duecast.core.units import decimal_or_none, time_or_none
from duecast.ledger.table import MONEY, PAID_SUFFIX
from duecast.schemas.records import Repayment, Transaction

_SLICE_EVENTS = 20_000
_EVENT_ORDER = ("at", "is_repayment", "id")  # `Event.order`
_DRAWN_COLUMNS = Transaction.__struct_fields__[:7]
_PAID_COLUMNS = Repayment.__struct_fields__[:4]


def ledger_events(
    ledger: pl.DataFrame, before: datetime | None = None
) -> Iterator[Transaction | Repayment]:
    """Every event earlier than `before`, in time order, as the client takes them."""
    timeline = _timeline(ledger, before, (*_EVENT_ORDER, "user_id"))
    return _events(ledger, timeline, Transaction, Repayment, _python_values)


def events_in_order(ledger: pl.DataFrame, before: datetime | None = None) -> Iterator[Event]:
    """The same, as the engine takes them. Reading the ledger has checked them."""
    timeline = _timeline(ledger, before, (*_EVENT_ORDER, "user_id"))
    return _events(ledger, timeline, TransactionCreated, RepaymentSettled, _integers)


def events_by_user(ledger: pl.DataFrame, before: datetime | None = None) -> Iterator[list[Event]]:
    """One user's at a time. Users come in the order of their ids."""
    timeline = _timeline(ledger, before, ("user_id", *_EVENT_ORDER))
    events = _events(ledger, timeline, TransactionCreated, RepaymentSettled, _integers)
    return (list(own) for _, own in groupby(events, attrgetter("user_id")))


def transactions_in(ledger: pl.DataFrame) -> Iterator[TransactionCreated]:
    """One for each row, in the table's order."""
    for part in ledger.iter_slices(_SLICE_EVENTS):
        yield from map(TransactionCreated, *(_integers(part[name]) for name in _DRAWN_COLUMNS))


def _events(
    ledger: pl.DataFrame,
    timeline: pl.DataFrame,
    transaction: type,
    repayment: type,
    values: Callable[[pl.Series], list[Any]],
) -> Iterator[Any]:
    for part in timeline.iter_slices(_SLICE_EVENTS):
        is_repayment = part["is_repayment"]
        drawn = ledger[part["row"].filter(~is_repayment)]
        paid = ledger[part["row"].filter(is_repayment)].with_columns(
            repayment_id=pl.col("transaction_id") + PAID_SUFFIX
        )
        sources: tuple[Iterator[Any], Iterator[Any]] = (
            map(transaction, *(values(drawn[name]) for name in _DRAWN_COLUMNS)),
            map(repayment, *(values(paid[name]) for name in _PAID_COLUMNS)),
        )
        yield from [next(sources[kind]) for kind in is_repayment.to_list()]


def _timeline(
    ledger: pl.DataFrame, before: datetime | None, order: tuple[str, ...]
) -> pl.DataFrame:
    """For each event in turn, the ledger row that holds it and which of the row's two it is."""
    rows = ledger.lazy().with_row_index("row")
    transaction_id = pl.col("transaction_id")
    drawn = rows.select("row", "user_id", at="created_at", is_repayment=False, id=transaction_id)
    paid = rows.select(
        "row", "user_id", at="settled_at", is_repayment=True, id=transaction_id + PAID_SUFFIX
    )
    at = pl.col("at")
    happened = at.is_not_null() if before is None else at < before.astimezone(UTC)
    timeline = pl.concat([drawn, paid]).filter(happened).sort(order)
    return timeline.select("row", "is_repayment").collect()


def _integers(column: pl.Series) -> list[Any]:
    """A ledger holds money and times in the engine's units."""
    if column.dtype == pl.Decimal:
        return column.cast(MONEY).to_physical().to_list()
    return (column.dt.epoch("us") if column.dtype == pl.Datetime else column).to_list()


def _python_values(column: pl.Series) -> list[Any]:
    """Faster than Polars' own conversion."""
    if column.dtype == pl.Decimal:
        return list(map(decimal_or_none, _integers(column)))
    if column.dtype == pl.Datetime:
        return list(map(time_or_none, _integers(column)))
    return column.to_list()
