"""What refusing new transactions below a score would have done."""

from typing import Any

import polars as pl

from duecast.core.arrears import DELINQUENT_AFTER_DAYS
from duecast.evaluation.debts import judged_at
from duecast.evaluation.measures import share

CUTOFFS = (0, *range(300, 901, 50))


def cutoff_tables(tested: pl.DataFrame, own_cutoff: int) -> dict[str, list[dict[str, Any]]]:
    """By currency, the commonest first. A user's first transaction has no score, and passes."""
    judged = judged_at(tested, DELINQUENT_AFTER_DAYS).sort("currency")
    cutoffs = sorted({*CUTOFFS, own_cutoff})
    books = sorted(judged.partition_by("currency"), key=len, reverse=True)
    return {book["currency"][0]: [_row(book, cutoff) for cutoff in cutoffs] for book in books}


def _row(book: pl.DataFrame, cutoff: int) -> dict[str, Any]:
    passes = (book["score_before"] >= cutoff).fill_null(True)
    approved, refused = book.filter(passes), book.filter(~passes)
    return {
        "cutoff": cutoff,
        "approved": len(approved),
        "approved_share": share(passes),
        "bad_rate": share(approved["late"]),
        "late_money_approved": approved.filter("late")["amount"].sum(),
        "good_money_approved": approved.filter(~pl.col("late"))["amount"].sum(),
        "late_money_avoided": refused.filter("late")["amount"].sum(),
        "good_money_refused": refused.filter(~pl.col("late"))["amount"].sum(),
    }
