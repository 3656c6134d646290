"""The cash forecast beside two rules of thumb, made anew each week from the cutoff on."""

from pathlib import Path
from typing import Any

import polars as pl

from duecast.core.calendar import Calendar
from duecast.core.units import ONE_E4
from duecast.evaluation.baselines import PRODUCT
from duecast.portfolio.cash import KEY, forecast_on, past_days, weekly_receipts
from duecast.portfolio.open_debts import open_debts
from duecast.portfolio.tables import calibration_count

DUE_DAY, MEAN_DELAY = "due-day", "due-day-plus-mean-delay"
MOST_DAYS = 26


def judge_cash(
    ledger: pl.DataFrame,
    model: Path,
    cutoff_day: int,
    last_day: int,
    end_day: int,
    calendar: Calendar,
) -> dict[str, Any]:
    """By currency, the commonest first. `last_day` is that of the last transaction."""
    count = min(calibration_count(ledger), MOST_DAYS)
    weeks_tested = max((min(last_day, end_day - 7) - cutoff_day + 1) // 7 + 1, 0)
    tested = [
        cutoff_day - 1 + 7 * n for n in range(0, weeks_tested, -(-weeks_tested // count) or 1)
    ]
    days = [*past_days(cutoff_day - 1, count), *tested]
    found = open_debts(ledger, days, calendar.start(end_day + 1), model, calendar)
    weeks = weekly_receipts(found, end_day)
    if not (forecasts := [forecast_on(weeks, day) for day in tested]):
        return {}
    judged = pl.concat(forecasts).drop_nulls("actual")
    rules = {
        DUE_DAY: pl.lit(0),
        MEAN_DELAY: pl.col("mean_delay").fill_null(pl.mean("mean_delay").over("day")),
    }
    figures = {}
    for currency in (
        found.debts["currency"]
        .value_counts()
        .sort(["count", "currency"], descending=True)["currency"]
    ):
        own = judged.filter(currency=currency)
        if not (received := own["actual"].sum()):
            continue
        errors = {PRODUCT: (own["expected"] - own["actual"]).abs().sum()}
        for name, delay in rules.items():
            errors[name] = min(
                _error(found.debts, own, delay, at_once) for at_once in (True, False)
            )
        figures[currency] = {
            "forecasts": own["day"].n_unique(),
            "weeks": len(own),
            "errors": {name: float(error) / float(received) for name, error in errors.items()},
            "covered": own["actual"].is_between(own["low"] - 0.005, own["high"] + 0.005).mean(),
        }
    return figures


def _error(debts: pl.DataFrame, weeks: pl.DataFrame, delay: pl.Expr, at_once: bool) -> float:
    """A debt whose day has passed is paid `at_once`, or else never."""
    days_ahead = delay.fill_null(0).round().cast(pl.Int32) - pl.col("days_late")
    week = ((days_ahead.clip(1) if at_once else days_ahead) - 1) // 7
    said = (
        debts.with_columns(week=week)
        .group_by(KEY)
        .agg(said=pl.col("unpaid_e4").cast(pl.Float64).sum() / ONE_E4)
    )
    both = weeks.join(said, KEY, "left")
    return float((both["said"].fill_null(0) - both["actual"]).abs().sum())
