"""Sums of money, for people to read."""

from decimal import Decimal

import polars as pl

from duecast.core.events import NO_CURRENCY


def money_text(amount: Decimal, currency: str | None) -> str:
    digits = f"{amount:,.4f}".removesuffix("0").removesuffix("0")
    return digits if currency in (None, NO_CURRENCY) else f"{digits} {currency}"


def in_words(rows: pl.DataFrame) -> str:
    """The sum of `amount` in each `currency`."""
    known = rows.drop_nulls("amount").group_by("currency").agg(pl.col("amount").abs().sum())
    sums = [money_text(amount, currency) for currency, amount in known.sort("currency").rows()]
    if unknown := rows["amount"].null_count():
        sums.append(f"{unknown:,} unknown amount{'s' * (unknown > 1)}")
    return " plus ".join(sums)
