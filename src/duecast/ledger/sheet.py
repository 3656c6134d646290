"""One file on its way from cells to values, with all that was wrong with it or left out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from duecast.core.events import MAX_ATTRIBUTES
from duecast.errors import DuecastError
from duecast.ledger.cells import as_text, means_missing, parse_ids, parse_labels, tidy, without
from duecast.ledger.dates import holds_dates, is_placeholder, parse_times
from duecast.ledger.faults import Faults, name_rows, value_rules
from duecast.ledger.files import Grid, load_grid
from duecast.ledger.headers import LABELLED_PAYMENTS, Layout
from duecast.ledger.money import parse_currency, parse_money
from duecast.ledger.options import LedgerOptions
from duecast.ledger.rivals import settle_rivals
from duecast.ledger.subtotals import SECTION, bare_totals, labelled_totals, ruled_lines, sections_of
from duecast.ledger.table import MONEY, TIME

_SURPLUS = "the cell"  # the first one that a row has past the last header
_MONEY = (
    "amount",
    "credit_limit",
    "balance",
    "amount_paid",
    "amount_credited",
    "amount_written_off",
    "credit",
)
_LABELS = ("is_fraud", "paid", "void", "written_off")
_UNREADABLE = {
    TIME: "is not a date",
    MONEY: "is not an amount",
    pl.Boolean(): "is not true or false",
    pl.Int64(): "is not a whole number",
}


class Sheet:
    """`table` has every column of the layout, and keeps its length until `valid_rows`."""

    def __init__(self, path: Path, layout: Layout, options: LedgerOptions) -> None:
        self.path, self.options, self._layout = path, options, layout
        self.left_out: list[tuple[str, pl.Series]] = []  # why, and the rows' numbers
        self.dated_by = layout.required[1]
        grid, is_heading = self._with_sections(load_grid(path, layout, options))
        self.system, options = layout.system(grid.headers), self.options
        found = layout.locate(grid.headers, options.columns)
        settle_rivals(grid, layout, found, {*options.columns, *self.system.columns})
        self.headers = {name: grid.headers[index] for name, index in found.items()}
        unused = [i for i, header in enumerate(grid.headers) if header and i not in found.values()]

        cells = {name: tidy(grid.columns[index]) for name, index in found.items()}
        self.attributes = {}
        if "is_fraud" in layout.spellings:
            self.attributes = _attributes([(grid.headers[i], grid.columns[i]) for i in unused])
        blank = grid.columns[0].clear(len(grid.columns[0])).cast(pl.String)
        surplus = pl.coalesce(blank, *map(tidy, grid.columns[len(grid.headers) :]))
        self.cells = pl.DataFrame(cells | self.attributes).with_columns(surplus.alias(_SURPLUS))
        self.rows = pl.int_range(grid.first_row, grid.first_row + len(blank), eager=True)
        wanted = self._documents(grid, is_heading)
        self.cells, self.rows = (
            _without_missing_words(self.cells.filter(wanted)),
            self.rows.filter(wanted),
        )
        self.unused = [(grid.headers[i], grid.columns[i].filter(wanted)) for i in unused]

        self.faults = Faults(self.cells, self.rows)
        self.table = self._parsed()
        told_by = (self.dated_by, "due_at", "transaction_id", "payment_id")
        is_bare = pl.all_horizontal(
            pl.col(name).is_null() for name in told_by if name in self.cells
        )
        self.leave_out(
            bare_totals(self.table, self.cells.select(is_bare).to_series()), "the totals"
        )

    def report(self, note: str) -> None:
        self.options.report(f"{self.path}: {note}")

    def where(self, condition: pl.Expr) -> pl.Series:
        """Among the rows that are neither invalid nor left out so far."""
        return self.table.with_columns(met=condition)["met"].fill_null(False) & ~self.faults.spent

    def leave_out(self, which: pl.Series, why: str) -> None:
        if (fresh := which & ~self.faults.spent).any():
            self.faults.spent |= fresh
            self._note_left_out(why, self.rows.filter(fresh))

    def refuse(self, column: str, condition: pl.Expr, how: str) -> None:
        self.faults.add(column, self.where(condition), how)

    def dated_columns(self) -> dict[str, bool]:
        """For each unused header, whether it has dates under it."""
        others = (each for each in self.unused if not self._layout.could_be("created_at", each[0]))
        return {header: holds_dates(tidy(column)) for header, column in others}

    def check_values(self, needed: Mapping[str, pl.Expr]) -> None:
        """`needed` says in which rows each of its columns must have a value."""
        cells, faults = self.cells, self.faults
        unquoted = "is past the last header: a cell that holds the separator needs quotation marks"
        faults.add(_SURPLUS, cells[_SURPLUS].is_not_null(), unquoted)
        for name, rows in needed.items():
            if name in cells:
                self.refuse(
                    name,
                    rows & pl.lit(cells[name]).is_null() & pl.col(name).is_null(),
                    "is missing",
                )
        for name in self.headers:
            if how := _UNREADABLE.get(self.table[name].dtype):
                faults.add(name, cells[name].is_not_null() & self.table[name].is_null(), how)
        for name, wrong, how in value_rules(self.table[list(self.headers)].schema, self.attributes):
            self.refuse(name, wrong, how)
        in_doubt = pl.col("currency").is_null()
        advice = "give each row one three-letter code, such as USD, in a currency column"
        if "currency" in cells:
            self.refuse(
                "currency", in_doubt & cells["currency"].is_not_null(), f"is unclear: {advice}"
            )
        self.refuse(
            "amount", in_doubt, f"is in an unclear currency, as the file has several: {advice}"
        )

    def valid_rows(self, at_stake: Callable[[pl.DataFrame], str | None]) -> pl.DataFrame:
        """With each one's `row`. `at_stake` names the invalid rows' money that scores need."""
        faults, table = self.faults, self.table.with_columns(row=self.rows)
        count, total = faults.invalid.sum(), len(table)
        if count == total > 0:
            raise DuecastError(f"no row is valid:\n{faults.describe(max_runs=200)}")
        if count:
            money = at_stake(table.filter(faults.invalid))
            if not self.options.skip_invalid:
                advice = "Correct the file, or leave such rows out with --skip-invalid."
                if money:
                    advice = f"Correct the file: scores would be wrong without {money}."
                raise DuecastError(
                    f"{count:,} of {total:,} rows {'is' if count == 1 else 'are'} invalid:\n"
                    f"{faults.describe(max_runs=200)}\n{advice}"
                )
            skipped = (
                f"skipped {count:,} of {total:,} rows as invalid, with {money or 'nothing unpaid'}"
            )
            self.report(f"{skipped}:\n{faults.describe()}")
            self.left_out.append(("invalid rows", self.rows.filter(faults.invalid)))
        table = table.filter(~faults.spent)
        if (unnamed := means_missing(table["user_id"])).any():
            word, rows = table.filter(unnamed)["user_id"][0], table["row"].filter(unnamed)
            self.report(f"words such as {word!r} count as user ids in {name_rows(rows)}")
        return table

    def _with_sections(self, grid: Grid) -> tuple[Grid, pl.Series]:
        """Where no column names the customer, a report's sections do."""
        is_heading, headings = sections_of(grid)
        given = self.options.columns
        any_columns = replace(self._layout, required=())
        if is_heading.any() and "user_id" not in any_columns.locate(grid.headers, given):
            width = len(grid.headers)
            columns = [*grid.columns[:width], headings, *grid.columns[width:]]
            grid = Grid([*grid.headers, SECTION], columns, grid.first_row)
            self.options = replace(self.options, columns={**given, "user_id": SECTION})
        return grid, is_heading

    def _documents(self, grid: Grid, is_heading: pl.Series) -> pl.Series:
        cells = self.cells
        own = cells.drop("user_id") if self.headers["user_id"] == SECTION else cells
        filled = own.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
        labels = [*grid.columns[:2], *cells.select(pl.selectors.ends_with("_id"))]
        is_total = labelled_totals(cells, self.dated_by, labels) & (filled > 0)
        if is_total.any():
            self._note_left_out("the totals", self.rows.filter(is_total))
        wanted = (filled > 0) & ~is_total & ~is_heading & ~ruled_lines(own, filled)
        if is_total.any():
            is_footer = wanted & (filled == 1) & (self.rows > self.rows.filter(is_total)[-1])
            if is_footer.any():
                self._note_left_out("the footer", self.rows.filter(is_footer))
            wanted &= ~is_footer
        if not wanted.any() and "created_at" in cells:
            raise DuecastError("there are no transactions under the header")
        return wanted

    def _note_left_out(self, why: str, rows: pl.Series) -> None:
        self.left_out.append((why, rows))
        self.report(f"left out {why} in {name_rows(rows)}")

    def _parsed(self) -> pl.DataFrame:
        cells, rows, options = self.cells, self.rows, self.options
        times = cells.select(name for name in self.headers if name.endswith("_at"))
        in_utc = any("(UTC)" in self.headers[name].upper() for name in times.columns)
        zone = ZoneInfo("UTC") if in_utc else options.zone
        stated = (
            cells["currency"] if "currency" in cells else rows.clear(len(rows)).alias("currency")
        )
        amounts = [name for name in _MONEY if name in cells]
        money = parse_money(cells.select(amounts), rows, options.decimal, stated)
        table = cells.drop(_SURPLUS).with_columns(
            *parse_times(times, rows, options.date_order, zone),
            *money.select(amounts),
            parse_currency(stated, money.drop(amounts).get_columns()),
        )
        parsed = [*times.columns, *amounts, "currency", *self.attributes]
        return table.with_columns(
            _typed(name, cells.get_column(name, default=None), len(cells))
            for name in self._layout.spellings
            if name not in parsed
        )


def _typed(name: str, cells: pl.Series | None, length: int) -> pl.Series:
    """For the columns that are parsed one by one, and those that the file lacks."""
    if cells is None:
        kinds = (
            dict.fromkeys(_MONEY, MONEY)
            | dict.fromkeys(_LABELS, pl.Boolean())
            | {"revision": pl.Int64()}
        )
        kind = TIME if name.endswith("_at") else kinds.get(name, pl.String())
        return pl.Series(name, dtype=kind).clear(length)
    if name == "revision":
        return parse_ids(cells).cast(pl.UInt32, strict=False).cast(pl.Int64)
    return parse_labels(cells) if name in _LABELS else parse_ids(cells)


def _attributes(unused: list[tuple[str, pl.Series]]) -> dict[str, pl.Series]:
    if len(unused) > MAX_ATTRIBUTES:
        raise DuecastError(f"payments may have {MAX_ATTRIBUTES} other columns, not {len(unused)}")
    attributes, taken = {}, [*LABELLED_PAYMENTS.spellings, _SURPLUS, "row", "met"]
    for header, column in unused:
        # A header that --column set aside must not take the place of the real column,
        # and polars would take "*" or "^a$" for a pattern.
        name = f"[{header}]" if header in taken or header[0] in "*^" else header
        if name in attributes:
            raise DuecastError(f"two columns are headed {header!r}: rename one")
        attributes[name] = as_text(parse_ids(tidy(column)))
    return attributes


def _without_missing_words(cells: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column in cells:
        name = column.name
        is_optional_id = name in ("applies_to", "reverses", "clearing_id", "loan_id")
        if name.endswith("_at") and name not in ("created_at", "paid_at"):
            columns.append(without(column, is_placeholder(column) | means_missing(column)))
        elif column.dtype == pl.String and (
            is_optional_id or name.endswith("_at") or name in (*_MONEY, "currency")
        ):
            columns.append(without(column, means_missing(column)))
    return cells.with_columns(columns)
