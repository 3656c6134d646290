"""The repayments and disputes that only a debt's own row tells of."""

from collections.abc import Callable
from datetime import timedelta

import polars as pl

from duecast.core.debt import MAX_DELAY_DAYS
from duecast.ledger.faults import name_rows
from duecast.ledger.table import (
    CREDITED_SUFFIX,
    DISPUTE_SUFFIX,
    LOST_SUFFIX,
    MONEY,
    PAID_SUFFIX,
)
from duecast.ledger.totals import in_words

_AMOUNT, _CLEARED, _KIND, _STATE = map(pl.col, ("amount", "cleared", "kind", "state"))
_CREATED, _SETTLED, _ID = map(pl.col, ("created_at", "settled_at", "transaction_id"))


def implied_events(
    debts: pl.DataFrame, last: pl.Expr, report: Callable[[str], None], has_payments: bool
) -> pl.DataFrame:
    """`last` is the ledger's last time, which bounds any date that is guessed."""
    stated, lost = pl.col("amount_paid"), pl.col("amount_written_off").abs()
    is_rest_credited = pl.col("balance").is_not_null() | (_STATE == "paid")
    by_stated = pl.when(is_rest_credited, stated > 0, stated < _AMOUNT).then(stated)
    by_credited = _CLEARED - pl.col("amount_credited").abs()
    paid = pl.max_horizontal(pl.min_horizontal(by_stated, by_credited, _CLEARED), 0)
    is_lost = (_STATE == "written_off") | (lost > 0)
    is_disputed = (_STATE == "disputed") | pl.col("disputed_at").is_not_null()
    debts = debts.filter((_CLEARED > 0) | is_lost | is_disputed)
    due = pl.max_horizontal("due_at", "created_at")
    lost_at = pl.coalesce("written_off_at", pl.when(_CLEARED == 0).then(_SETTLED))
    cases = (
        (paid > 0, "payment", PAID_SUFFIX, paid, _SETTLED, _CREATED),
        (paid < _CLEARED, "credit_note", CREDITED_SUFFIX, _CLEARED - paid, _SETTLED, _CREATED),
        (
            is_lost,
            "write_off",
            LOST_SUFFIX,
            pl.when(lost > 0).then(lost),
            lost_at,
            due + timedelta(MAX_DELAY_DAYS),
        ),
        (is_disputed, "dispute", DISPUTE_SUFFIX, None, pl.col("disputed_at"), due),
    )
    rows = pl.concat(
        debts.filter(applies).select(
            "user_id",
            "transaction_id",
            "row",
            "currency",
            "recorded_at",
            kind=pl.lit(kind),
            event_id=_ID + suffix,
            amount=pl.lit(None, MONEY) if amount is None else amount.cast(MONEY),
            settled_at=at.fill_null(pl.min_horizontal(guess, last)),
            undated=at.is_null(),
        )
        for applies, kind, suffix, amount, at, guess in cases
    )
    payments = rows.filter(_KIND == "payment").sort("row")
    if len(undated := payments.filter("undated")):
        report(
            f"{in_words(undated)} was paid on no stated day, which counts neither for nor against "
            f"the payer: {name_rows(undated['row'])}"
        )
    if has_payments and len(dated := payments.filter(~pl.col("undated"))):
        report(
            f"{in_words(dated)} was paid by its date alone, as no payment row has it: "
            + name_rows(dated["row"])
        )
    if len(guessed := rows.filter(_KIND == "write_off", "undated").sort("row")):
        report(
            f"write-offs with no date count from {MAX_DELAY_DAYS} days past due, or from the "
            f"ledger's last day: {name_rows(guessed['row'])}"
        )
    return rows
