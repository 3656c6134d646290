"""`duecast.score`."""

import warnings
from datetime import date
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from duecast.config import load_settings
from duecast.core.calendar import Calendar
from duecast.errors import DuecastError
from duecast.ledger.read import LedgerOptions, read_ledger
from duecast.queries.ledger_scores import day_asked, model_for, scores_of

Source = str | PathLike[str]


def score(
    ledger: Any,
    payments: Any = None,
    model: Source | None = None,
    as_of: date | str | None = None,
    **options: Any,
) -> Any:
    """The table of `duecast score`, from paths or from pandas or polars frames.

    It is a pandas frame if `ledger` is one, and otherwise a polars frame. With no `model`, one is
    trained first. `options` are those of `LedgerOptions`, such as `columns` and `date_order`.
    """
    settings = load_settings()
    calendar = Calendar(settings.zone)
    with TemporaryDirectory() as scratch:
        paid = None if payments is None else _as_file(payments, Path(scratch, "payments.parquet"))
        given: dict[str, Any] = {"zone": settings.zone, "report": _warn, "payments": paid}
        source = _as_file(ledger, Path(scratch, "ledger.parquet"))
        try:
            table = read_ledger(source, LedgerOptions(**given | options))
        except DuecastError as error:
            raise DuecastError(
                str(error).replace(f"{scratch}/", "").replace(".parquet", "")
            ) from None
    day = day_asked(table, _as_date(as_of), calendar, _warn)
    with model_for(table, day, Path(model) if model else None, calendar, progress=False) as folder:
        scores = scores_of(table, day, folder, settings)
    if _is_pandas(ledger):  # which has no type for exact decimals
        return scores.with_columns(pl.col(pl.Decimal).cast(pl.Float64)).to_pandas()
    return scores


def _is_pandas(frame: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "pandas" for kind in type(frame).__mro__)


def _as_file(source: Any, path: Path) -> Path:
    """So that a frame is read by the same rules as a file."""
    if isinstance(source, str | PathLike):
        return Path(source)
    if _is_pandas(source):
        source = source.reset_index(drop=not any(source.index.names)).rename(columns=str)
        mixed = source.select_dtypes("object", exclude="string").columns
        source = pl.from_pandas(source.astype(dict.fromkeys(mixed, "string")))
    if not isinstance(source, pl.DataFrame | pl.LazyFrame):
        raise TypeError(f"cannot read a {type(source).__name__}: give a path or a data frame")
    source.lazy().collect().write_parquet(path)
    return path


def _as_date(day: date | str | None) -> date | None:
    try:
        return date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise DuecastError(f"as_of {day!r} is not a date such as 2024-01-31") from None


def _warn(note: str) -> None:
    warnings.warn(note, skip_file_prefixes=(str(Path(__file__).parent),))
