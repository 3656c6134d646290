"""A book on one day, in money. Currencies are never added together."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from duecast.config import Settings
from duecast.core.buckets import BUCKETS, LAST_DAYS
from duecast.core.calendar import Calendar
from duecast.core.units import ONE_E4
from duecast.ledger.table import from_e4
from duecast.portfolio.cash import forecast_on, past_days, weekly_receipts
from duecast.portfolio.open_debts import open_debts

MOST_PAST_FORECASTS, FEWEST_PAST_FORECASTS = 26, 4
ROWS_FOR_FORECASTS = 3_000_000  # a larger book needs fewer past forecasts, and each costs more
LARGEST: Sequence[int] = (1, 10, 100)


class Portfolio(NamedTuple):
    aging: pl.DataFrame
    cash: pl.DataFrame
    worklist: pl.DataFrame
    totals: pl.DataFrame  # a row a currency, the one with the most debts first


def calibration_count(ledger: pl.DataFrame) -> int:
    return min(
        max(ROWS_FOR_FORECASTS // max(len(ledger), 1), FEWEST_PAST_FORECASTS), MOST_PAST_FORECASTS
    )


def portfolio_of(
    ledger: pl.DataFrame, day: int, model: Path, scores: pl.DataFrame, settings: Settings
) -> Portfolio:
    """`scores` are those of the same day."""
    calendar = Calendar(settings.zone)
    days = [*past_days(day, calibration_count(ledger)), day]
    found = open_debts(ledger, days, calendar.start(day + 1), model, calendar)
    cash = forecast_on(weekly_receipts(found, day), day).select(
        week_start=(pl.col("day") + 1 + 7 * pl.col("week")).cast(pl.Date),
        currency="currency",
        expected=pl.col("expected").round(2),
        low=pl.col("low").round(2),
        high=pl.col("high").round(2),
    )
    unpaid, late = pl.col("unpaid_e4").cast(pl.Float64) / ONE_E4, pl.col("days_late")
    debts = found.debts.filter(day=day).with_columns(
        bucket=pl.sum_horizontal(late > days for days in LAST_DAYS),
        overdue_e4=pl.col("unpaid_e4") * (late > 0),
        money_at_risk=unpaid * pl.col("p_late_30"),
        expected_loss=unpaid * pl.col("p_default") * settings.credit_policy.loss_given_default,
    )
    worklist = _summed(debts, "currency", "user_id").join(
        scores.select("user_id", "score", "status", "reasons"), "user_id", "left"
    )
    worklist = worklist.sort(
        "currency", "money_at_risk", "user_id", descending=[False, True, False]
    )
    return Portfolio(
        _aging(debts),
        cash,
        worklist.select(
            *("user_id", "currency", "open_amount", "overdue_amount", "days_past_due", "debts"),
            *("money_at_risk", "expected_loss", "score", "status", "reasons"),
        ),
        _totals(debts, worklist),
    )


def _summed(debts: pl.DataFrame, *keys: str) -> pl.DataFrame:
    sums = debts.group_by(keys).agg(
        pl.sum("unpaid_e4", "overdue_e4"),
        pl.sum("money_at_risk", "expected_loss").round(2),
        days_past_due=pl.max("days_late").clip(0),
        debts=pl.len(),
        users=pl.n_unique("user_id"),
    )
    return sums.with_columns(open_amount=from_e4("unpaid_e4"), overdue_amount=from_e4("overdue_e4"))


def _aging(debts: pl.DataFrame) -> pl.DataFrame:
    names = pl.DataFrame({"days": BUCKETS}).with_row_index("bucket")
    every = debts.select(pl.col("currency").unique()).join(names, how="cross")
    rows = every.join(_summed(debts, "currency", "bucket"), ["currency", "bucket"], "left")
    figures = pl.col("open_amount", "debts", "users", "money_at_risk", "expected_loss")
    return rows.sort("currency", "bucket").select(
        "currency", pl.col("days").alias("days_past_due"), figures.fill_null(0)
    )


def _totals(debts: pl.DataFrame, worklist: pl.DataFrame) -> pl.DataFrame:
    owed = pl.col("open_amount").cast(pl.Float64)
    shares = worklist.group_by("currency").agg(
        (owed.top_k(count).sum() / owed.sum()).alias(f"largest_{count}") for count in LARGEST
    )
    totals = _summed(debts, "currency").join(shares, "currency")
    return totals.sort("debts", "currency", descending=[True, False])
