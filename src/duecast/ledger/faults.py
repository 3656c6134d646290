"""The rules that make a row invalid, and how invalid rows are named."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from duecast.core import events
from duecast.ledger.cells import ROUNDED_ID, SPREADSHEET_ERROR, as_text
from duecast.ledger.table import MONEY, PAID_SUFFIX, TIME

_IDS = ("user_id", "transaction_id", "payment_id", "applies_to", "reverses")
_EXPLAINED_ROWS = 10
_SHOWN_CHARACTERS = 60

Rule = tuple[str, pl.Expr, str]  # a column, the rows in which it is wrong, and how


class Faults:
    """The first fault of each row. `cells` holds what the file says, for the messages."""

    def __init__(self, cells: pl.DataFrame, rows: pl.Series) -> None:
        self._cells, self._rows = cells, rows
        self._found: list[tuple[str, pl.Series, str]] = []
        self.invalid = pl.repeat(False, len(rows), eager=True)
        self.spent = self.invalid  # invalid, or left out for another reason

    def add(self, column: str, wrong: pl.Series, how: str) -> None:
        fresh = wrong.fill_null(False) & ~self.spent
        if fresh.any():
            self._found.append((column, fresh.arg_true(), how))
            self.invalid, self.spent = self.invalid | fresh, self.spent | fresh

    def describe(self, max_runs: int | None = None) -> str:
        """A line for each of the first rows with each fault, then the numbers of the rest."""
        lines = []
        explained = max(_EXPLAINED_ROWS // len(self._found), 2)
        for column, indexes, how in self._found:
            cells = as_text(self._cells[column].gather(indexes[:explained]))
            for index, cell in zip(indexes, cells, strict=False):
                shown = "" if cell is None else f" {cell[:_SHOWN_CHARACTERS]!r}"
                lines.append(f"  row {self._rows[index]}: {column}{shown} {how}")
            if len(indexes) > explained:
                others = self._rows.gather(indexes[explained:])
                lines.append(f"  and likewise {name_rows(others, max_runs)}")
        return "\n".join(lines)


def name_rows(rows: pl.Series, max_runs: int | None = 10) -> str:
    """Ascending row numbers as "rows 2, 5-9"."""
    firsts = rows.filter(rows.diff().ne_missing(1))
    lasts = rows.filter((rows.shift(-1) - rows).ne_missing(1))
    runs = list(zip(firsts[:max_runs], lasts[:max_runs], strict=True))
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    unlisted = (rows > runs[-1][1]).sum()
    return f"row{'s' * (len(rows) > 1)} {listed}" + f" and {unlisted:,} more" * bool(unlisted)


def value_rules(schema: pl.Schema, attributes: Iterable[str] = ()) -> Iterator[Rule]:
    """What the events and the worker ask of values that could be read."""
    for name in filter(schema.__contains__, _IDS):
        longest = events.MAX_ID_LENGTH - len(PAID_SUFFIX) * (name != "user_id")
        value = pl.col(name)
        yield name, value.str.contains(r"^[\s\x1c-\x1f]*$"), "is missing"
        yield name, value.str.len_chars() > longest, f"is longer than {longest} characters"
        yield name, value.str.contains(SPREADSHEET_ERROR), "is a spreadsheet error"
        rounded = "was stored as a number and may have lost digits: export the column as text"
        yield name, value.str.contains(ROUNDED_ID), rounded

    years = f"is outside the years {events.EARLIEST_TIME.year} to {events.LATEST_TIME.year - 1}"
    times = [name for name, kind in schema.items() if kind == TIME]
    for name in times:
        yield (
            name,
            ~pl.col(name).is_between(events.EARLIEST_TIME, events.LATEST_TIME, "left"),
            years,
        )
        if name != "due_at":
            yield name, pl.col(name) > datetime.now(UTC) + timedelta(days=1), "is in the future"
    if "due_at" in times and "created_at" in times:
        terms = pl.col("due_at") - pl.col("created_at")
        yield "due_at", terms <= timedelta(days=-2), "is before created_at"

    if "credit_limit" in schema:
        yield "credit_limit", pl.col("credit_limit") < 0, "is negative"
    for name in (name for name, kind in schema.items() if kind == MONEY):
        yield name, pl.col(name).abs() >= events.MAX_AMOUNT, f"is not below {events.MAX_AMOUNT:,}"

    for name in attributes:
        longest = events.MAX_ATTRIBUTE_LENGTH - len(name)
        yield name, pl.col(name).str.len_chars() > longest, f"is longer than {longest} characters"
