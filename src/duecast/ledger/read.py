"""Ledger files as checked tables."""

from pathlib import Path

import polars as pl

from duecast.core.events import NO_CURRENCY
from duecast.ledger.options import LedgerOptions
from duecast.ledger.table import MONEY, ROW_ORDER, SCHEMA

__all__ = ["LedgerOptions", "read_ledger"]

_DEFAULTS = LedgerOptions()


def read_ledger(path: Path, options: LedgerOptions = _DEFAULTS) -> pl.DataFrame:
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    cells = pl.read_csv(path, infer_schema=False)
    absent = [pl.lit(None, pl.String).alias(name) for name in SCHEMA if name not in cells]
    cells = cells.with_columns(absent)
    typed = cells.with_columns(
        *(
            cells[name].str.to_datetime(time_unit="us", time_zone="UTC")
            for name in ("created_at", "due_at", "settled_at")
        ),
        pl.col("amount", "credit_limit").cast(MONEY),
        pl.col("currency").fill_null(NO_CURRENCY),
    )
    return typed.select(SCHEMA.names()).sort(ROW_ORDER)
