"""A ledger's rows as the events that the engine folds."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import Any

import polars as pl

from duecast.core.events import Event, Repayment, Transaction
from duecast.ledger.table import PAID_SUFFIX

_EPOCH = datetime.fromtimestamp(0, UTC)
_SLICE_EVENTS = 20_000
_EVENT_ORDER = ("at", "is_repayment", "id")  # `Event.order`


def ledger_events(ledger: pl.DataFrame, before: datetime | None = None) -> Iterator[Event]:
    """Every event earlier than `before`, in `Event.order`."""
    return _events(ledger, before, (*_EVENT_ORDER, "user_id"))


def events_by_user(ledger: pl.DataFrame, before: datetime | None = None) -> Iterator[list[Event]]:
    """The same events, one user's at a time. Users come in the order of their ids."""
    events = _events(ledger, before, ("user_id", *_EVENT_ORDER))
    return (list(own) for _, own in groupby(events, attrgetter("user_id")))


def _events(
    ledger: pl.DataFrame, before: datetime | None, order: tuple[str, ...]
) -> Iterator[Event]:
    for part in _timeline(ledger, before, order).iter_slices(_SLICE_EVENTS):
        is_repayment = part["is_repayment"]
        drawn = ledger[part["row"].filter(~is_repayment)]
        paid = ledger[part["row"].filter(is_repayment)].with_columns(
            repayment_id=pl.col("transaction_id") + PAID_SUFFIX
        )
        sources: tuple[Iterator[Event], Iterator[Event]] = (
            map(Transaction, *_columns(drawn, Transaction.__struct_fields__[:7])),
            map(Repayment, *_columns(paid, Repayment.__struct_fields__[:4])),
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


def _columns(rows: pl.DataFrame, names: tuple[str, ...]) -> list[list[Any]]:
    return [_values(rows[name]) for name in names]


def _values(column: pl.Series) -> list[Any]:
    if column.dtype == pl.Decimal:  # three times as fast as Polars' own conversion
        return [text and Decimal(text) for text in column.cast(pl.String).to_list()]
    if column.dtype != pl.Datetime:
        return column.to_list()
    # Polars would attach ZoneInfo("UTC"), which events take much longer to check than `UTC`.
    offsets = column.dt.epoch("us").cast(pl.Duration("us")).to_list()
    return [None if offset is None else _EPOCH + offset for offset in offsets]
