"""A file with a row for each user, of which only the listed attributes are read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from duecast.core.cohorts import cohort_key
from duecast.core.events import MAX_ATTRIBUTE_LENGTH, MAX_ATTRIBUTES
from duecast.core.profile import CreditProfile
from duecast.errors import DuecastError
from duecast.ledger.cells import as_text, means_missing, parse_ids, tidy, without
from duecast.ledger.faults import Faults, value_rules
from duecast.ledger.files import load_grid
from duecast.ledger.headers import LEDGER, Layout
from duecast.ledger.options import LedgerOptions

Users = dict[str, dict[str, str]]  # by id, the attributes that have a value

_SURPLUS = "the cell"


def read_users(
    path: Path,
    attributes: Sequence[str],
    id_header: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Users:
    if len(attributes) > MAX_ATTRIBUTES:
        raise DuecastError(f"a cohort has at most {MAX_ATTRIBUTES} attributes")
    for name in attributes:
        if name in ("user_id", _SURPLUS) or not any(map(str.isalnum, name)):
            raise DuecastError(f"{name!r} cannot be an attribute")
    options = LedgerOptions(
        {"user_id": id_header} if id_header else {}, None, None, sheet, encoding
    )
    try:
        return _checked(*_cells(path, attributes, options), attributes)
    except DuecastError as error:
        # The table reader's advice names the ledger's options.
        advice = str(error).replace("--column user_id=", "--users-id ")
        advice = re.sub(r", or choose with --column .*", "", advice)
        advice = re.sub("--(sheet|encoding)", r"--users-\1", advice)
        raise DuecastError(f"{path}: {advice}") from None


def count_strangers(ledger: pl.DataFrame, users: Users) -> int:
    """How many of the ledger's users have no row. If none has one, the ids are of another kind."""
    ids = ledger["user_id"].unique().sort()
    count = sum(user_id not in users for user_id in ids)
    if count == len(ids):
        raise DuecastError(
            f"the users file has none of the ledger's users: its ids look like "
            f"{next(iter(users))!r} and the ledger's like {ids[0]!r}"
        )
    return count


def with_attributes(
    profiles: Iterable[tuple[str, CreditProfile]], users: Users
) -> Iterator[tuple[str, CreditProfile]]:
    """As if each user's transactions had carried them."""
    for user_id, profile in profiles:
        profile.attributes = users.get(user_id)
        yield user_id, profile


def _cells(
    path: Path, attributes: Sequence[str], options: LedgerOptions
) -> tuple[pl.DataFrame, pl.Series]:
    """The wanted cells of the rows that hold any, and those rows' numbers."""
    spellings = {"user_id": LEDGER.spellings["user_id"], **dict.fromkeys(attributes, ())}
    grid = load_grid(path, Layout(spellings, tuple(spellings)), options)
    found = Layout(spellings, ()).locate(grid.headers, options.columns)
    if missing := [name for name in spellings if name not in found]:
        headers = ", ".join(repr(header[:40]) for header in grid.headers[:40] if header)
        advice = " Name the column of ids with --users-id HEADER." * ("user_id" in missing)
        raise DuecastError(
            f"found no column for {', '.join(missing)}. The headers are {headers}.{advice}"
        )
    columns = {name: parse_ids(tidy(grid.columns[index])) for name, index in found.items()}
    blank = columns["user_id"].clear(len(columns["user_id"]))
    surplus = map(tidy, grid.columns[len(grid.headers) :])
    cells = pl.DataFrame(columns | {_SURPLUS: pl.select(pl.coalesce(blank, *surplus)).to_series()})
    rows = pl.int_range(grid.first_row, grid.first_row + len(cells), eager=True)
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.any():
        raise DuecastError("there are no users under the header")
    return cells.filter(filled), rows.filter(filled)


def _checked(cells: pl.DataFrame, rows: pl.Series, attributes: Sequence[str]) -> Users:
    faults, ids = Faults(cells, rows), cells["user_id"]
    faults.add(_SURPLUS, cells[_SURPLUS].is_not_null(), "is past the last header")
    faults.add("user_id", ids.is_null(), "is missing")
    for name, wrong, how in value_rules(cells.select("user_id").schema):
        faults.add(name, cells.select(wrong).to_series(), how)
    columns = []
    for name in attributes:
        text, longest = as_text(cells[name]), MAX_ATTRIBUTE_LENGTH - len(name)
        faults.add(name, text.str.len_chars() > longest, f"is longer than {longest} characters")
        columns.append(without(text, means_missing(text).fill_null(False)).fill_null("").to_list())

    keys: dict[str, tuple[str, ...]] = {}
    in_conflict = set()
    for user_id, key in zip(ids, map(cohort_key, zip(*columns, strict=True)), strict=True):
        if keys.setdefault(user_id, key) != key:
            in_conflict.add(user_id)
    faults.add("user_id", ids.is_in(in_conflict - {None}), "is also in a row with other values")
    if faults.invalid.any():
        raise DuecastError(f"correct these rows:\n{faults.describe(max_runs=200)}")
    return {
        user_id: {name: value for name, value in zip(attributes, key, strict=True) if value}
        for user_id, key in keys.items()
    }
