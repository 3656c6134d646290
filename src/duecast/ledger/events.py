"""A ledger's rows as the events that the engine folds."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

import polars as pl

from duecast.core.events import (
    AMENDMENT_KINDS,
    LATEST_US,
    AccountAmended,
    Event,
    RepaymentSettled,
    TransactionCreated,
)
from duecast.core.units import decimal_of, decimal_or_none, time_or_none
from duecast.ledger.table import MONEY, PAID_SUFFIX, TIME, is_plain
from duecast.schemas.records import Amendment, Repayment, Transaction

_SLICE_EVENTS = 20_000
_EVENT_ORDER = ("at", "rank", "id", "revision")  # `Event.order`
_DRAWN_COLUMNS = Transaction.__struct_fields__[:7]
_DRAWN, _IN_FULL, _REPAID, _AMENDED = range(4)  # what a row gives
_RECORDS = Transaction, Repayment, Repayment, Amendment
_EVENTS = TransactionCreated, RepaymentSettled, RepaymentSettled, AccountAmended

_ID, _KIND, _NOTHING = pl.col("transaction_id"), pl.col("kind"), pl.lit(None)
_VERSION = "revision", "void", "recorded_at"
_Fields = Sequence[str | pl.Expr]
_PLAIN_FIELDS: Sequence[_Fields] = (
    _DRAWN_COLUMNS,
    (_ID + PAID_SUFFIX, _ID, "user_id", "settled_at"),
)
_FIELDS: Sequence[_Fields] = (
    (*_DRAWN_COLUMNS, _NOTHING, "loan_amount", *_VERSION),
    (
        *_PLAIN_FIELDS[_IN_FULL],
        *map(pl.lit, (None, "payment", None, None, None, False, 0, False)),
        "recorded_at",
    ),
    (
        *("event_id", _ID.fill_null(""), "user_id", "settled_at", "amount", "kind", "reverses"),
        *("currency", "allocations", "undated", *_VERSION),
    ),
    ("event_id", "user_id", "settled_at", "kind", _ID, "due_at", "amount", "currency", *_VERSION),
)


def ledger_events(
    ledger: pl.DataFrame, before: datetime | None = None
) -> Iterator[Transaction | Repayment | Amendment]:
    """Every event that was known earlier than `before`, in time order, as the client takes them."""
    timeline = _timeline(ledger, before, (*_EVENT_ORDER, "user_id"))
    return _events(ledger, timeline, _RECORDS, _python_values)


def events_in_order(ledger: pl.DataFrame, before: datetime | None = None) -> Iterator[Event]:
    """As the engine takes them, in the order in which they became known. They are checked."""
    timeline = _timeline(ledger, before, ("known", *_EVENT_ORDER, "user_id"))
    return _events(ledger, timeline, _EVENTS, _integers)


def events_by_user(ledger: pl.DataFrame, before: datetime | None = None) -> Iterator[list[Event]]:
    """One user's at a time, in `Event.order`. Users come in the order of their ids."""
    timeline = _timeline(ledger, before, ("user_id", *_EVENT_ORDER))
    events = _events(ledger, timeline, _EVENTS, _integers)
    return (list(own) for _, own in groupby(events, attrgetter("user_id")))


def transactions_in(ledger: pl.DataFrame) -> Iterator[TransactionCreated]:
    """One for each row, in the table's order."""
    for part in ledger.iter_slices(_SLICE_EVENTS):
        yield from map(TransactionCreated, *(_integers(part[name]) for name in _DRAWN_COLUMNS))


def _events(
    ledger: pl.DataFrame,
    timeline: pl.DataFrame,
    types: Sequence[type],
    values: Callable[[pl.Series], list[Any]],
) -> Iterator[Any]:
    for part in timeline.iter_slices(_SLICE_EVENTS):
        sources = []
        for source, fields in enumerate(_PLAIN_FIELDS if is_plain(ledger) else _FIELDS):
            rows = ledger[part["row"].filter(part["source"] == source)]
            named = {f"field_{place}": field for place, field in enumerate(fields)}
            sources.append(map(types[source], *map(values, rows.select(**named))))
        yield from [next(sources[source]) for source in part["source"].to_list()]


def _timeline(
    ledger: pl.DataFrame, before: datetime | None, order: tuple[str, ...]
) -> pl.DataFrame:
    """For each event in turn, the ledger row that holds it and which of the row's events it is."""
    rows, due_us = ledger.lazy().with_row_index("row"), pl.col("due_at").dt.epoch("us")
    source, event_id = pl.lit(_IN_FULL), _ID + PAID_SUFFIX
    if is_plain(ledger):
        rows = rows.with_columns(revision=0, recorded_at=pl.lit(None, TIME))
    else:
        is_amendment = _KIND.is_in(AMENDMENT_KINDS)
        source = (
            pl.when(is_amendment).then(_AMENDED).when(~is_amendment).then(_REPAID).otherwise(source)
        )
        event_id = pl.coalesce("event_id", event_id)
    shared = "row", "user_id", "revision", "recorded_at"
    drawn = rows.select(
        *shared, at="created_at", source=_DRAWN, id=_ID, rank=due_us.fill_null(0) - LATEST_US
    )
    later = rows.select(
        *shared,
        at="settled_at",
        source=source,
        id=event_id,
        rank=(source != _AMENDED).cast(pl.Int64),
    )
    timeline = pl.concat([drawn, later]).drop_nulls("at")
    timeline = timeline.with_columns(known=pl.max_horizontal("at", "recorded_at"))
    if before:
        timeline = timeline.filter(pl.col("known") < before.astimezone(UTC))
    return timeline.sort(order).select("row", "source").collect()


def _integers(column: pl.Series) -> list[Any]:
    """A ledger holds money and times in the engine's units."""
    if column.dtype == pl.Decimal:
        return column.cast(MONEY).to_physical().to_list()
    if column.dtype == pl.List:
        return [parts and dict(part.values() for part in parts) for parts in column.to_list()]
    return (column.dt.epoch("us") if column.dtype == pl.Datetime else column).to_list()


def _python_values(column: pl.Series) -> list[Any]:
    """Faster than Polars' own conversion."""
    values = _integers(column)
    if column.dtype == pl.List:
        return [parts and {key: decimal_of(e4) for key, e4 in parts.items()} for parts in values]
    if column.dtype == pl.Decimal:
        return list(map(decimal_or_none, values))
    return list(map(time_or_none, values)) if column.dtype == pl.Datetime else values
