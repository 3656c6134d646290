"""Simulated payers, from whom a model learns before it sees the lender's own book.

A young book shows only its quick payers, and a tiny one shows almost nothing. Whatever the book
cannot teach then stays as the simulated payers taught it.
"""

from zoneinfo import ZoneInfo

import polars as pl

from duecast.core.calendar import Calendar
from duecast.core.events import MAX_AMOUNT
from duecast.core.tokens import Candidate
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from duecast.ledger.table import MONEY
from duecast.models.delay.examples import Examples, build_examples

USERS = 700


def prior_examples(own: Examples) -> Examples:
    """In amounts of the book's own size, and with limits as often as it has them."""
    amounts, ledger = own.candidates[:, 0, Candidate.AMOUNT], simulate_book(USERS, 0)
    amount, limit = pl.col("amount").cast(pl.Float64), pl.col("credit_limit").cast(pl.Float64)
    factor = float(amounts[amounts > 0].median()) / amount.median()
    has_limit = pl.col("user_id").rank("dense") <= USERS * own.limited_share
    ledger = ledger.with_columns(
        amount=(amount * factor).clip(0.0001, MAX_AMOUNT / 2).cast(MONEY),
        credit_limit=pl.when(has_limit).then(limit * factor).clip(0, MAX_AMOUNT / 2).cast(MONEY),
    )
    return build_examples(events_by_user(ledger), None, Calendar(ZoneInfo("UTC")))
