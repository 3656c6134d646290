"""Ledger and payments files as checked tables."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from duecast.core.events import MAX_ATTRIBUTES
from duecast.errors import DuecastError
from duecast.ledger.cells import as_text, means_missing, parse_ids, parse_labels, tidy, without
from duecast.ledger.dates import NO_DATE, holds_dates, parse_times
from duecast.ledger.faults import Faults, name_rows, value_rules
from duecast.ledger.files import load_grid
from duecast.ledger.headers import LEDGER, PAYMENTS, Layout, refuse_lookalikes
from duecast.ledger.money import parse_currency, parse_money
from duecast.ledger.options import LedgerOptions
from duecast.ledger.table import MONEY_COLUMNS, ROW_ORDER, SCHEMA, TIME_COLUMNS

__all__ = ["LedgerOptions", "read_ledger", "read_payments"]

_DEFAULTS = LedgerOptions()
_SURPLUS = "the cell"  # the first one that a row has past the last header
_TOTAL = r"(?i)^((grand|sub)[ -]?)?(totals?|sum)\b"
_UNREADABLE = {
    **dict.fromkeys(TIME_COLUMNS, "is not a date"),
    **dict.fromkeys(MONEY_COLUMNS, "is not an amount"),
    "is_fraud": "is not true or false",
}


def read_ledger(path: Path, options: LedgerOptions = _DEFAULTS) -> pl.DataFrame:
    """The file's transactions in `table.SCHEMA` and `table.ROW_ORDER`. Each makes valid events."""
    return _read(path, LEDGER, options)


def read_payments(path: Path, options: LedgerOptions = _DEFAULTS) -> pl.DataFrame:
    """A ledger's columns, then `is_fraud`, then the file's other columns as text.

    With `--column is_fraud=` the file has no labels, and `is_fraud` is null.
    """
    unlabelled = options.columns.get("is_fraud") == ""
    return _read(
        path, replace(PAYMENTS, required=LEDGER.required) if unlabelled else PAYMENTS, options
    )


def _read(path: Path, layout: Layout, options: LedgerOptions) -> pl.DataFrame:
    named = replace(options, report=lambda note: options.report(f"{path}: {note}"))
    try:
        cells, rows = _cells(path, layout, named)
        return _checked(cells, rows, layout, named)
    except DuecastError as error:
        raise DuecastError(f"{path}: {error}") from None


def _cells(path: Path, layout: Layout, options: LedgerOptions) -> tuple[pl.DataFrame, pl.Series]:
    """The cells of the rows that hold transactions, by column, and those rows' numbers."""
    grid = load_grid(path, layout, options)
    found = layout.locate(grid.headers, options.columns)
    unused = [
        (header, column)
        for index, (header, column) in enumerate(zip(grid.headers, grid.columns, strict=False))
        if header and index not in found.values()
    ]
    blank = grid.columns[0].clear(len(grid.columns[0])).cast(pl.String)
    columns = {
        name: tidy(grid.columns[found[name]]) if name in found else blank
        for name in layout.spellings
    }
    if layout is not LEDGER:
        columns |= _attributes(unused, [*columns, _SURPLUS])
    else:
        absent = [name for name in columns if name not in found and name not in options.columns]
        if absent:
            refuse_lookalikes(absent, {header: holds_dates(tidy(c)) for header, c in unused})
        if "settled_at" in absent:
            options.report("there is no settled_at column, so every transaction counts as unpaid")
    surplus = [tidy(column) for column in grid.columns[len(grid.headers) :]]
    columns[_SURPLUS] = pl.select(pl.coalesce(blank, *surplus)).to_series()

    cells = pl.DataFrame(columns)
    rows = pl.int_range(grid.first_row, grid.first_row + len(cells), eager=True)
    is_empty = cells.select(pl.all_horizontal(pl.all().is_null())).to_series()
    is_total = _is_total(cells, grid.columns[0])
    if is_total.any():
        options.report(f"left out the totals in {name_rows(rows.filter(is_total))}")
    wanted = ~(is_empty | is_total)
    if not wanted.any():
        raise DuecastError("there are no transactions under the header")
    return cells.filter(wanted), rows.filter(wanted)


def _attributes(unused: list[tuple[str, pl.Series]], taken: list[str]) -> dict[str, pl.Series]:
    if len(unused) > MAX_ATTRIBUTES:
        raise DuecastError(f"payments may have {MAX_ATTRIBUTES} other columns, not {len(unused)}")
    attributes = {}
    for header, column in unused:
        # A header that --column set aside must not take the place of the real column,
        # and polars would take "*" or "^a$" for a pattern.
        name = f"[{header}]" if header in taken or header[0] in "*^" else header
        if name in attributes:
            raise DuecastError(f"two columns are headed {header!r}: rename one")
        attributes[name] = as_text(parse_ids(tidy(column)))
    return attributes


def _is_total(cells: pl.DataFrame, first_column: pl.Series) -> pl.Series:
    """A row of totals says so and has no date of its own."""
    created = pl.col("created_at")
    if cells["created_at"].dtype == pl.String:
        undated = created.is_null() | created.str.contains(_TOTAL)
    else:
        undated = created.is_null()
    labels = (pl.lit(first_column), pl.col("user_id"), pl.col("transaction_id"))
    says_total = pl.any_horizontal(each.cast(pl.String).str.contains(_TOTAL) for each in labels)
    is_total = undated & pl.col("due_at").is_null() & says_total
    return cells.select(is_total.fill_null(False)).to_series()


def _checked(
    cells: pl.DataFrame, rows: pl.Series, layout: Layout, options: LedgerOptions
) -> pl.DataFrame:
    cells = cells.with_columns(_without_missing_words(cells))
    attributes = [name for name in cells.columns if name not in (*layout.spellings, _SURPLUS)]
    table = _parsed(cells, rows, options)
    has_ids = table["transaction_id"].count() > 0

    faults = Faults(cells, rows)
    unquoted = "is past the last header: a cell that holds the separator needs quotation marks"
    faults.add(_SURPLUS, cells[_SURPLUS].is_not_null(), unquoted)
    for name in (*layout.required, *["transaction_id"] * has_ids):
        faults.add(name, cells[name].is_null(), "is missing")
    for name, how in _UNREADABLE.items():
        if name in cells:
            faults.add(name, cells[name].is_not_null() & table[name].is_null(), how)
    for name, wrong, how in value_rules(attributes):
        faults.add(name, table.select(wrong).to_series(), how)
    in_doubt = table["currency"].is_null()
    advice = "give each row one three-letter code, such as USD, in a currency column"
    faults.add("currency", in_doubt & cells["currency"].is_not_null(), f"is unclear: {advice}")
    faults.add("amount", in_doubt, f"is in an unclear currency, as the file has several: {advice}")

    is_repeat = _repeats(table, faults, rows, options) if has_ids else faults.invalid
    _settle_faults(faults, options)
    kept = ~(faults.invalid | is_repeat)
    table, rows = table.filter(kept), rows.filter(kept)
    if (unnamed := means_missing(table["user_id"])).any():
        word = table["user_id"].filter(unnamed)[0]
        options.report(
            f"words such as {word!r} count as user ids in {name_rows(rows.filter(unnamed))}"
        )
    if not has_ids:
        table = _with_derived_ids(table, rows, options)
    return table.sort(ROW_ORDER)


def _without_missing_words(cells: pl.DataFrame) -> Sequence[pl.Series]:
    columns = []
    for column in cells.select(*TIME_COLUMNS, *MONEY_COLUMNS, "currency"):
        if column.dtype == pl.String:
            is_missing = means_missing(column)
            if column.name == "settled_at":
                is_missing |= column.str.contains(NO_DATE)
            columns.append(without(column, is_missing))
    return columns


def _parsed(cells: pl.DataFrame, rows: pl.Series, options: LedgerOptions) -> pl.DataFrame:
    money = parse_money(cells.select(MONEY_COLUMNS), rows, options.decimal)
    table = cells.drop(_SURPLUS).with_columns(
        parse_ids(cells["user_id"]),
        parse_ids(cells["transaction_id"]),
        *parse_times(cells.select(TIME_COLUMNS), rows, options.date_order, options.zone),
        *money.select(MONEY_COLUMNS),
        parse_currency(cells["currency"], money.drop(MONEY_COLUMNS).get_columns()),
    )
    if "is_fraud" in cells:
        table = table.with_columns(parse_labels(cells["is_fraud"]))
    return table.with_columns(_settled_after_creation(options.zone))


def _settled_after_creation(zone: ZoneInfo) -> pl.Expr:
    """A payment dated on the day of creation, with no time of day, did not come first."""
    created, settled = pl.col("created_at"), pl.col("settled_at")
    day_start = (
        pl.when(settled < created).then(created).dt.convert_time_zone(zone.key).dt.truncate("1d")
    )
    is_dated_only = settled == day_start.dt.convert_time_zone("UTC")
    return pl.when(is_dated_only).then(created).otherwise(settled).alias("settled_at")


def _repeats(
    table: pl.DataFrame, faults: Faults, rows: pl.Series, options: LedgerOptions
) -> pl.Series:
    """Rows that repeat an earlier one. Rows that share an id and differ are all at fault."""
    ids = table["transaction_id"]
    if ids.n_unique() == len(ids):
        return faults.invalid
    is_repeat = ~table.select(pl.struct(pl.all()).is_first_distinct()).to_series() & ~faults.invalid
    versions = ids.filter(~is_repeat & ~faults.invalid)
    faults.add(
        "transaction_id",
        ids.is_in(versions.filter(versions.is_duplicated()).implode()),
        "is also in a row with other values (if it is no unique id, use --column transaction_id=)",
    )
    if (counted_once := is_repeat & ~faults.invalid).any():
        options.report(f"left out exact repeats in {name_rows(rows.filter(counted_once))}")
    return is_repeat


def _settle_faults(faults: Faults, options: LedgerOptions) -> None:
    count, total = faults.invalid.sum(), len(faults.invalid)
    if not count:
        return
    if count == total:
        raise DuecastError(f"no row is valid:\n{faults.describe(max_runs=200)}")
    if not options.skip_invalid:
        raise DuecastError(
            f"{count:,} of {total:,} rows {'is' if count == 1 else 'are'} invalid:\n"
            f"{faults.describe(max_runs=200)}\n"
            "Correct the file, or leave such rows out with --skip-invalid."
        )
    options.report(f"skipped {count:,} of {total:,} rows as invalid:\n{faults.describe()}")


def _with_derived_ids(table: pl.DataFrame, rows: pl.Series, options: LedgerOptions) -> pl.DataFrame:
    """Ids that a later export of the same ledger gives again, whatever its order.

    Changing this recipe would make a running worker count republished transactions twice.
    """
    if (alike := table.is_duplicated()).any():
        options.report(
            "with no transaction ids, identical rows count as separate transactions: "
            + name_rows(rows.filter(alike))
        )
    # Of twins, the one paid first keeps the first number when the other is paid too.
    rest = [name for name in table.columns if name not in SCHEMA]
    table = table.sort("currency", "due_at", "settled_at", "credit_limit", *rest, nulls_last=True)
    fixed = pl.format("{}|{}|{}", pl.col("created_at").dt.epoch("us"), "amount", "user_id")
    keys = table.select(key=fixed).select(
        pl.format("{}|{}", pl.int_range(pl.len()).over("key"), "key")
    )
    ids = [f"row-{blake2b(key.encode(), digest_size=10).hexdigest()}" for key in keys.to_series()]
    return table.with_columns(transaction_id=pl.Series(ids))
