"""CSV, Excel and Parquet files as headers and cells. Nothing is interpreted here."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import fastexcel
import polars as pl
from python_calamine import CalamineWorkbook

from duecast.errors import DuecastError
from duecast.ledger.headers import Layout
from duecast.ledger.options import LedgerOptions

MAX_FILE_BYTES = 2 * 10**9
MAX_ROWS = 20_000_000
MAX_COLUMNS = 500
# Follows a workbook's fractions and huge numbers. With an exponent they cannot be taken for text
# whose decimal mark is in doubt, nor for an id that still has all its digits.
NUMBER_MARK = "e+0"

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50  # the header is among these
_HEAD_CHARACTERS = 100_000
_SPARE_COLUMNS = 2  # read past the header, to notice rows that have too many cells


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    columns: list[pl.Series]
    """Those past the last header should be empty."""
    first_row: int
    """The number that a spreadsheet shows beside the first row of `columns`."""


def load_grid(path: Path, layout: Layout, options: LedgerOptions) -> Grid:
    if path.is_dir():
        raise DuecastError("this is a folder: name a CSV, Excel or Parquet file")
    if not path.exists():
        raise DuecastError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DuecastError(f"the file is over the limit of {MAX_FILE_BYTES // 10**9} GB")
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        return _workbook(path, layout, options)
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    return _csv(path, layout, options)


def _csv(path: Path, layout: Layout, options: LedgerOptions) -> Grid:
    try:
        text = path.read_text(options.encoding)
    except LookupError:
        raise DuecastError(f"--encoding {options.encoding} is not a known encoding") from None
    except UnicodeError:
        raise DuecastError(
            f"this is not {options.encoding} text: if it is a CSV file, name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        ) from None
    head = text[:_HEAD_CHARACTERS].lstrip("\ufeff")
    content = text.encode()
    del text

    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        for row, cells in enumerate(islice(reader, _HEAD_ROWS), 1):
            candidates.append((cells, separator, row, reader.line_num))
    cells, separator, row, line = candidates[_header([c[0] for c in candidates], layout, options)]
    headers = _trimmed(cells)
    _check_size(content.count(b"\n"), len(headers))
    _check_last_row(content, separator, len(headers))
    try:
        body = pl.read_csv(
            content,
            has_header=False,
            separator=separator,
            skip_lines=line,
            schema={str(index): pl.String for index in range(len(headers) + _SPARE_COLUMNS)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        lines = enumerate(io.BytesIO(content), 1)
        odd = next((f" on line {n}" for n, text in lines if text.count(b'"') % 2), "")
        raise DuecastError(
            f'a quotation mark{odd} is out of place: write a cell that has one as "5"" disc"'
        ) from None
    return Grid(headers, body.get_columns(), row + 1)


def _check_last_row(content: bytes, separator: str, columns: int) -> None:
    """A copy that stopped in mid-row would turn a repaid debt into an unpaid one."""
    lines = content[-_HEAD_CHARACTERS:].decode(errors="ignore").split("\n")[-2:]
    widths = [len(cells) for line in lines for cells in csv.reader([line], delimiter=separator)]
    # A line that is the tail of a quoted cell says nothing of its row's width.
    if 1 < widths[-1] < columns <= widths[0] and lines[-1].count('"') % 2 == 0:
        raise DuecastError(
            f"the file ends within its last row, after {widths[-1]} of {columns} cells: "
            "if it was not cut short, end that row with a line break"
        )


def _workbook(path: Path, layout: Layout, options: LedgerOptions) -> Grid:
    try:
        book = fastexcel.read_excel(path)
        names = ", ".join(map(repr, book.sheet_names))
        if options.sheet not in (None, *book.sheet_names):
            raise DuecastError(f"no sheet is named {options.sheet!r}: the sheets are {names}")
        sheets = {
            name: _sheet(book, name) for name in book.sheet_names if options.sheet in (None, name)
        }
    except fastexcel.FastExcelError:
        raise DuecastError(
            "this is not a workbook that can be opened: it is damaged, locked or misnamed"
        ) from None
    heads = [
        (name, row, [cell or "" for cell in cells])
        for name, sheet in sheets.items()
        for row, cells in enumerate(sheet.head(_HEAD_ROWS).rows(), 1)
    ]
    ledgers = {
        name
        for name, _, cells in heads
        if layout.count_known(cells, options.columns) >= len(layout.required)
    }
    if len(ledgers) > 1:
        choices = " and ".join(map(repr, sorted(ledgers)))
        raise DuecastError(f"the sheets {choices} could each be meant: choose with --sheet")
    name, row, cells = heads[_header([cells for *_, cells in heads], layout, options)]
    _check_size(len(sheets[name]), len(cells))
    headers, columns = [cell.strip() for cell in cells], sheets[name][row:].get_columns()
    if any(header and column.has_nulls() for header, column in zip(headers, columns, strict=True)):
        _fill_merged(path, name, columns, row)
    return Grid(headers, columns, row + 1)


def _fill_merged(path: Path, name: str, columns: list[pl.Series], skipped_rows: int) -> None:
    """A cell that spans several rows holds for each. fastexcel does not tell of such cells."""
    if path.suffix.lower() == ".ods":
        return
    with CalamineWorkbook.from_path(path) as book:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    first_column, sources = (sheet.start or (0, 0))[1], defaultdict[int, dict[int, int]](dict)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top >= skipped_rows and 0 <= left - first_column < len(columns):
            below = range(top + 1 - skipped_rows, min(bottom + 1 - skipped_rows, len(columns[0])))
            sources[left - first_column] |= dict.fromkeys(below, top - skipped_rows)
    for index, source_of in sources.items():
        places = [source_of.get(row, row) for row in range(len(columns[index]))]
        columns[index] = columns[index].gather(places)


def _sheet(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
    cells, unreadable = load(dtypes="string").to_arrow_with_errors()
    text = pl.DataFrame(cells)
    # A failed formula must not pass for a blank, which in settled_at would mean unpaid.
    failed = defaultdict(list)
    for error in unreadable.errors if unreadable else ():
        row, index = error.offset_position
        if "Error(NA)" not in error.detail:
            failed[index].append(row)
    text = text.with_columns(
        text.to_series(index).scatter(rows, "#ERROR!") for index, rows in failed.items()
    )
    # Asked for booleans, fastexcel leaves only the cells that hold text or dates null.
    typed = load(dtypes="boolean").to_polars()
    return text.with_columns(
        pl.when(typed[column.name].is_not_null() & column.str.contains(r"\.|\d{16}"))
        .then(column + NUMBER_MARK)
        .otherwise(column)
        .alias(column.name)
        for column in text
    )


def _parquet(path: Path) -> Grid:
    try:
        scan = pl.scan_parquet(path, glob=False)
        _check_size(scan.select(pl.len()).collect().item(), scan.collect_schema().len())
        without_text = pl.selectors.nested() | pl.selectors.binary() | pl.selectors.duration()
        table = scan.drop(without_text).collect()
    except pl.exceptions.PolarsError:
        raise DuecastError("this is not a Parquet file, or it is damaged") from None
    return Grid(table.columns, table.get_columns(), 1)


def _header(rows: Sequence[Sequence[str]], layout: Layout, options: LedgerOptions) -> int:
    """The first of the rows that name the most columns or, when none does, of the fullest."""
    if not any(cell.strip(_SEPARATORS + " ") for cells in rows for cell in cells):
        raise DuecastError("the file is empty")
    known = [layout.count_known(cells[:MAX_COLUMNS], options.columns) for cells in rows]
    if max(known) > 1:
        return known.index(max(known))
    filled = [sum(map(bool, cells)) for cells in rows]
    return filled.index(max(filled))


def _trimmed(cells: Sequence[str]) -> list[str]:
    headers = [cell.strip() for cell in cells]
    while headers and not headers[-1]:
        headers.pop()
    return headers


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise DuecastError(f"the limit is {MAX_ROWS:,} rows and {MAX_COLUMNS} columns")
