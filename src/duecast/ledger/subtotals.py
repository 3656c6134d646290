"""The rows of a printed report that hold no document: totals, section headings and footers."""

import polars as pl

from duecast.ledger.cells import tidy
from duecast.ledger.files import Grid

SECTION = "the section's heading"
_WORD = r"((grand|sub)[ -]?)?(totals?|sum|totaal|totale|(zwischen|gesamt)?(summe|ergebnis))"
_TOTAL = rf"(?i)^{_WORD}\b|\b{_WORD}:?$"
_SECTION_TOTAL = r"(?i)^total (?:for )?(.+)$"


def sections_of(grid: Grid) -> tuple[pl.Series, pl.Series]:
    """Which rows are headings, and the heading that each row is under.

    A heading is a row of one cell, whose section ends with a total that names it.
    """
    nothing = pl.repeat(None, len(grid.columns[0]), dtype=pl.String, eager=True)
    labels = [tidy(each).cast(pl.String) for each in grid.columns[:2]]
    label = pl.select(pl.coalesce(nothing, *labels)).to_series()
    totalled = label.filter(label.str.contains("^(?i:total )")).str.extract(_SECTION_TOTAL)
    if totalled.is_empty():
        return nothing.is_not_null(), nothing
    filled = pl.sum_horizontal(
        tidy(each).is_not_null().alias(str(i)) for i, each in enumerate(grid.columns)
    )
    is_heading = pl.select((filled == 1) & label.is_in(totalled.implode())).to_series()
    return is_heading, pl.select(pl.when(is_heading).then(label).forward_fill()).to_series()


def labelled_totals(cells: pl.DataFrame, dated_by: str, labels: list[pl.Series]) -> pl.Series:
    """A row of totals says so and has no date of its own."""
    undated = pl.col(dated_by).is_null()
    if cells[dated_by].dtype == pl.String:
        undated |= pl.col(dated_by).str.contains(_TOTAL)
    if "due_at" in cells:
        undated &= pl.col("due_at").is_null()
    is_undated = cells.select(undated).to_series()
    if not is_undated.any():
        return is_undated
    says_total = pl.any_horizontal(
        tidy(each).cast(pl.String).str.contains(_TOTAL).alias(str(i))
        for i, each in enumerate(labels)
    )
    return cells.select((undated & says_total).fill_null(False)).to_series()


def bare_totals(table: pl.DataFrame, is_bare: pl.Series) -> pl.Series:
    """Of the rows with no date and no id, those that are the sum of the rows above them."""
    if not is_bare.any():
        return is_bare
    bare, amount = pl.col("bare"), pl.col("amount")
    rows = table.select("amount", bare=is_bare).with_columns(
        own=pl.when(~bare).then(amount), block=bare.shift(fill_value=False).cum_sum()
    )
    above = pl.col("own").sum().over("block")
    is_sum = (amount == above) | (amount == pl.col("own").sum())
    return rows.select((bare & is_sum).fill_null(False)).to_series()


def ruled_lines(cells: pl.DataFrame, filled: pl.Series) -> pl.Series:
    """Rows whose only cell is a line of dashes or the like."""
    if not (filled == 1).any():
        return filled == 1
    only = pl.coalesce(pl.all().cast(pl.String)).str.contains(r"^[-=_*~`]{3,}[a-z]*$")
    return cells.select(only.fill_null(False) & (filled == 1)).to_series()
