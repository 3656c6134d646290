"""Movements as events: a row for each payment, however many debts it names."""

import polars as pl

from duecast.ledger.movements import MOVEMENTS
from duecast.ledger.table import (
    ALLOCATIONS,
    with_event_columns,
)

ALLOCATIONS_PER_EVENT = 200  # so that one with the longest ids fits in a record

_EVENT = ["user_id", "event_id", "revision"]
_AMOUNT, _ID = pl.col("amount"), pl.col("transaction_id")


def movement_events(movements: pl.DataFrame) -> pl.DataFrame:
    rows = movements.select(*MOVEMENTS).rename({"named": "transaction_id", "at": "settled_at"})
    is_part = rows.select(_EVENT).is_duplicated()
    if not is_part.any():
        return rows
    parts = (
        rows.filter(is_part)
        .group_by(*_EVENT, "transaction_id")
        .agg(pl.exclude("amount").first(), _AMOUNT.sum())
    )
    parts = parts.sort(*_EVENT, "transaction_id", nulls_last=True)
    batch = pl.int_range(pl.len()).over(_EVENT) // ALLOCATIONS_PER_EVENT
    allocation = pl.struct("transaction_id", amount_e4=_AMOUNT.to_physical().cast(pl.UInt64))
    whole = (
        parts.with_columns(batch=batch)
        .group_by(*_EVENT, "batch")
        .agg(
            pl.exclude("amount", "transaction_id").first(),
            _AMOUNT.sum(),
            allocations=allocation.filter(_ID.is_not_null()).cast(ALLOCATIONS.inner),
        )
    )
    suffix = (
        pl.when(pl.col("batch") > 0)
        .then("/" + pl.col("batch").cast(pl.String))
        .otherwise(pl.lit(""))
    )
    further = whole.filter(pl.col("batch") > 0).select("user_id", "batch", reverses="event_id")
    more_reversals = rows.join(further, ["user_id", "reverses"]).with_columns(
        pl.col("event_id", "reverses") + suffix
    )
    every = rows.filter(~is_part), whole.with_columns(pl.col("event_id") + suffix), more_reversals
    return pl.concat(map(with_event_columns, every)).sort("settled_at", *_EVENT)
