"""Ledger and payments files as checked tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from duecast.errors import DuecastError
from duecast.ledger.clearing import ledger_of
from duecast.ledger.derived_ids import with_derived_ids
from duecast.ledger.headers import LABELLED_PAYMENTS, LEDGER, REPAYMENTS
from duecast.ledger.invoices import read_invoices
from duecast.ledger.lines import leave_out_repeats, refuse_shared_ids
from duecast.ledger.movements import read_repayments
from duecast.ledger.options import LedgerOptions
from duecast.ledger.sheet import Sheet
from duecast.ledger.table import ROW_ORDER, SCHEMA

__all__ = ["LedgerOptions", "read_ledger", "read_payments"]

_DEFAULTS = LedgerOptions()


@dataclass(frozen=True)
class FileAccount:
    """How one file was read."""

    path: Path
    system: str
    headers: dict[str, str]  # by column
    unused: list[str]
    left_out: list[tuple[str, pl.Series]]  # why, and the rows' numbers


@dataclass(frozen=True)
class Reading:
    ledger: pl.DataFrame
    files: list[FileAccount]
    voided: pl.DataFrame  # the users and ids of debts that were left out as void
    incomplete_users: set[str | None]  # who have a row that was skipped as invalid
    movement_kinds: set[str]  # of which the files have rows, or may have


def read_ledger(path: Path, options: LedgerOptions = _DEFAULTS) -> pl.DataFrame:
    """Debts in `table.ROW_ORDER`, and then any other events. Each row makes valid events."""
    return read_export(path, options).ledger


def read_export(path: Path, options: LedgerOptions = _DEFAULTS) -> Reading:
    with _naming(path):
        sheets = [Sheet(path, LEDGER, options)]
        debts, movements, voided = read_invoices(sheets[0])
    kinds = set(movements["kind"].unique())
    if options.payments:
        with _naming(options.payments, "--payments-"):
            if "payment" in kinds:
                raise DuecastError(
                    f"{path} has payments too, which would count twice: give one or the other"
                )
            own = replace(options, columns=options.payments_columns, sheet=options.payments_sheet)
            sheets.append(Sheet(options.payments, REPAYMENTS, own))
            movements = pl.concat([movements, read_repayments(sheets[1], debts)])
        kinds |= {"payment", *movements["kind"].unique()}
    ledger = ledger_of(debts, movements, options.zone, sheets[0].report, sheets[-1].report)
    files = [
        FileAccount(
            each.path, each.system.name, each.headers, [h for h, _ in each.unused], each.left_out
        )
        for each in sheets
    ]
    incomplete = {
        user for each in sheets for user in each.table["user_id"].filter(each.faults.invalid)
    }
    return Reading(ledger, files, voided, incomplete, kinds)


def read_payments(path: Path, options: LedgerOptions = _DEFAULTS) -> pl.DataFrame:
    """For fraud detection: a ledger's columns, `is_fraud`, and the file's other columns as text.

    With `--column is_fraud=` the file has no labels, and `is_fraud` is null.
    """
    layout = LABELLED_PAYMENTS
    if options.columns.get("is_fraud") == "":
        layout = replace(layout, required=LEDGER.required)
    with _naming(path):
        sheet = Sheet(path, layout, options)
        has_ids = sheet.table["transaction_id"].count() > 0
        sheet.check_values(
            dict.fromkeys([*layout.required, *["transaction_id"] * has_ids], pl.lit(True))
        )
        sheet.refuse("amount", pl.col("amount") <= 0, "is not positive")
        leave_out_repeats(sheet, "transaction_id")
        refuse_shared_ids(sheet)
        table = sheet.valid_rows(lambda _: None)
        table = table if has_ids else with_derived_ids(table, sheet)
    return table.select(*SCHEMA, "is_fraud", *sheet.attributes).sort(ROW_ORDER)


@contextmanager
def _naming(path: Path, option_prefix: str = "--") -> Iterator[None]:
    try:
        yield
    except DuecastError as error:
        advice = str(error).replace("--column ", f"{option_prefix}column ")
        raise DuecastError(
            f"{path}: {advice.replace('--sheet', f'{option_prefix}sheet')}"
        ) from None
