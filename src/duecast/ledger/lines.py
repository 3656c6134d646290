"""Rows that share an id: repeats, the lines of one invoice, or the instalments of one loan."""

import re

import polars as pl

from duecast.ledger.cells import tidy
from duecast.ledger.faults import name_rows
from duecast.ledger.sheet import Sheet
from duecast.ledger.vocabulary import RepeatedIds, key_of

_LINE = "item|line|descr|product|article|artikel|service|sku|quantity|qty|position"
_LINE_AMOUNT = "(item|line|unit).*(amount|total|price)|price"
_ID, _AMOUNT = pl.col("transaction_id"), pl.col("amount")
_DOCUMENT = ("user_id", "transaction_id", "kind", "revision", "is_live")
_SHARED = ("created_at", "due_at", "settled_at", "currency", "state")  # by an invoice's lines
_SHARED_ID = "is also in a row with other values"
_ADVICE = f"{_SHARED_ID}: if they are one invoice's lines or instalments, give --repeated-ids add"


def leave_out_repeats(sheet: Sheet, id_column: str, with_unused: bool = False) -> None:
    """Rows with no id may be twins: two equal invoices on one day are common."""
    ids = sheet.table[id_column].drop_nulls()
    if ids.n_unique() < len(ids):
        table = sheet.table.with_columns(_unused(sheet) if with_unused else [])
        repeats = table.select(~pl.struct(pl.all()).is_first_distinct()).to_series()
        sheet.leave_out(repeats & table[id_column].is_not_null(), "exact repeats")


def refuse_shared_ids(sheet: Sheet) -> None:
    """For files in which each row is a transaction."""
    is_shared = (pl.len().over("transaction_id", sheet.faults.spent) > 1) & _ID.is_not_null()
    sheet.refuse("transaction_id", is_shared, _SHARED_ID)


def join_lines(sheet: Sheet) -> None:
    """Leaves one row for each debt, whose `loan_id` is set if it is an instalment."""
    is_loan = "loan" in key_of(sheet.headers.get("transaction_id", ""))
    ids = sheet.table["transaction_id"].drop_nulls()
    if ids.n_unique() == len(ids) and not (is_loan and "instalment" in sheet.headers):
        return
    has_lines = any(re.search(_LINE, key_of(header)) for header, _ in sheet.unused)
    how = sheet.options.repeated_ids or sheet.system.repeated_ids
    leave_out_repeats(sheet, "transaction_id", with_unused=has_lines or how == "add")
    is_invalid = pl.lit(sheet.faults.invalid)
    # A negative row with an invoice's id is money for that invoice, unless it can be a line of it.
    first_day = pl.col("created_at").filter(_AMOUNT > 0).min().over("user_id", "transaction_id")
    is_money = (_AMOUNT < 0) & (
        pl.col("created_at").ne_missing(first_day) | (not (has_lines or how))
    )
    is_debt = (pl.col("kind") == "invoice").fill_null(~is_money.fill_null(False))
    in_play = pl.lit(~sheet.faults.spent) | is_invalid
    has_own_lines = is_debt | (pl.col("kind") == "credit_note")
    sheet.table = sheet.table.with_columns(
        is_live=(in_play & has_own_lines & _ID.is_not_null()).fill_null(False)
    )
    if is_loan or "instalment" in sheet.headers or how == "add":
        _number_instalments(sheet)

    is_line = (pl.len().over(_DOCUMENT) > 1) & pl.col("is_live")

    def differs_in(*columns: str) -> pl.Expr:
        return pl.any_horizontal(pl.col(columns).n_unique().over(_DOCUMENT) > 1)

    sheet.refuse(
        "transaction_id", is_line & is_invalid.any().over(_DOCUMENT), "is also in an invalid row"
    )
    if how is None:
        sheet.refuse(
            "transaction_id", is_line & differs_in("due_at") & ~differs_in("created_at"), _ADVICE
        )
    sheet.refuse("transaction_id", is_line & differs_in(*_SHARED), _SHARED_ID)
    varies = is_line & (_AMOUNT.n_unique().over(_DOCUMENT) > 1)
    how = how or _how_lines_count(sheet, has_lines, sheet.where(varies).any())
    if how != "add":
        sheet.refuse("transaction_id", varies, _ADVICE)
    if how is None and has_lines:
        advice = "has lines of equal amounts: give --repeated-ids add, or once if each is the total"
        sheet.refuse("transaction_id", is_line, advice)
    later_lines = sheet.where(is_line & (pl.int_range(pl.len()).over(_DOCUMENT) > 0))
    if how == "add":
        is_joined = pl.lit(sheet.where(is_line))
        sheet.table = sheet.table.with_columns(
            pl.when(is_joined).then(_total(name)).otherwise(name).alias(name)
            for name in sheet.headers.keys()
            & {"amount", "balance", "amount_paid", "amount_credited"}
        )
    if later_lines.any():
        sheet.faults.spent |= later_lines
        counted = "added to their invoice's first" if how == "add" else "whose invoice counts once"
        sheet.report(
            f"there are further lines, {counted}, in {name_rows(sheet.rows.filter(later_lines))}"
        )
    sheet.table = sheet.table.drop("is_live")


def _number_instalments(sheet: Sheet) -> None:
    due, number = pl.col("due_at"), pl.col("instalment")
    by_due = pl.when(due.n_unique().over(_DOCUMENT) > 1).then(due.rank("dense").over(_DOCUMENT))
    made_together = pl.col("created_at").n_unique().over(_DOCUMENT) == 1
    number = pl.coalesce(number, pl.when(made_together).then(by_due).cast(pl.String))
    number = pl.when(pl.col("is_live") | pl.col("state").eq("void")).then(number)
    sheet.table = sheet.table.with_columns(
        loan_id=pl.when(number.is_not_null()).then(_ID).otherwise("loan_id"),
        transaction_id=pl.coalesce(_ID + "/" + number, _ID),
    )


def _how_lines_count(sheet: Sheet, has_lines: bool, amounts_vary: bool) -> RepeatedIds | None:
    if not has_lines:
        return None
    if amounts_vary:
        return "add"
    is_total = re.search("^(invoice|total)", key_of(sheet.headers["amount"]))
    beside = any(re.search(_LINE_AMOUNT, key_of(header)) for header, _ in sheet.unused)
    return "once" if is_total or beside else None


def _total(name: str) -> pl.Expr:
    """A balance may be each line's own, or the invoice's on every line."""
    value = pl.col(name)
    is_repeated = (value.n_unique() == 1) & value.ne_missing(_AMOUNT).any()
    return pl.when(is_repeated).then(value.first()).otherwise(value.sum()).over(_DOCUMENT)


def _unused(sheet: Sheet) -> list[pl.Series]:
    return [tidy(column).alias(f"unused {i}") for i, (_, column) in enumerate(sheet.unused)]
