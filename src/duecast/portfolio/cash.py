"""Weekly receipts from the debts that are open on a day, with an 80% band.

Debts move together. One user's are taken to be paid as one, and the book's own past forecasts say
how much wider than that the band must be.
"""

import numpy as np
import polars as pl
from scipy.special import gammaincinv

from duecast.core.units import ONE_E4
from duecast.portfolio.open_debts import OpenDebts
from duecast.portfolio.payment_times import WEEKS, Doubles

COVERAGE = 0.8
CALIBRATION_DAYS = 52 * 7
WIDTHS = np.geomspace(0.5, 6, 40)
PRIOR_WIDTH, PRIOR_WEEKS = 1.3, 13
SHARED_ERROR = 0.1  # of a week's receipts, however many debts there are
KEY = ("day", "currency", "week")


def past_days(day: int, count: int) -> list[int]:
    """Whose forecasts size the band for that day."""
    step = 7 * -(-CALIBRATION_DAYS // 7 // (count or 1))
    return [day - step * back for back in range(count, 0, -1)]


def weekly_receipts(found: OpenDebts, end_day: int) -> pl.DataFrame:
    """For each day, currency and week. `actual` is null for a week that ends after `end_day`."""
    frames = [_moments(debts) for debts in found.debts.partition_by("day", "currency")]
    if not frames:
        return _moments(found.debts).clear().with_columns(actual=pl.lit(None, pl.Float64))
    ids = ["user_id", "transaction_id"]
    paid = (
        found.debts.select("day", "currency", *ids)
        .join(found.receipts, ids)
        .group_by("day", "currency", week=(pl.col("paid_day") - pl.col("day") - 1) // 7)
        .agg(actual=pl.sum("paid"))
    )
    is_over = pl.col("day") + 7 * (pl.col("week") + 1) <= end_day
    weeks = pl.concat(frames).join(paid, KEY, "left").sort(KEY)
    return weeks.with_columns(actual=pl.when(is_over).then(pl.col("actual").fill_null(0)))


def forecast_on(weeks: pl.DataFrame, day: int) -> pl.DataFrame:
    """That day's rows with `low` and `high`, from weeks that had ended by then."""
    past = weeks.filter(
        pl.col("day") + 7 * (pl.col("week") + 1) <= day,
        pl.col("day") >= day - CALIBRATION_DAYS - 7 * WEEKS,
        pl.col("actual").is_not_null(),
        pl.col("none_paid") < 1 - (1 - COVERAGE) / 2,  # or the band is a point, however wide
    )
    own = weeks.filter(day=day)
    low, high = _band(own, np.array([_width(past)]))
    return own.with_columns(low=low[0], high=high[0])


def _moments(debts: pl.DataFrame) -> pl.DataFrame:
    chances = debts["weekly"].to_numpy().reshape(-1, WEEKS).clip(0, 1)
    amounts = debts["unpaid_e4"].cast(pl.Float64).to_numpy()[:, None] / ONE_E4
    users = debts["user_id"].rank("dense").to_numpy()
    spreads, likeliest = np.zeros((2, len(debts) + 1, WEEKS))
    np.add.at(spreads, users, amounts * np.sqrt(chances * (1 - chances)))
    np.maximum.at(likeliest, users, chances)
    return pl.DataFrame(
        {
            "week": np.arange(WEEKS, dtype=np.int32),
            "expected": (amounts * chances).sum(0),
            "variance": (spreads**2).sum(0),
            "none_paid": (1 - likeliest).prod(0),
            "most": np.full(WEEKS, amounts.sum()),
        }
    ).with_columns(
        day=pl.lit(debts["day"].first(), pl.Int32),
        currency=pl.lit(debts["currency"].first(), pl.String),
    )


def _width(past: pl.DataFrame) -> float:
    if past.is_empty():
        return PRIOR_WIDTH
    (low, high), actual = _band(past, WIDTHS), past["actual"].to_numpy()
    covered = ((low <= actual) & (actual <= high)).mean(1)
    best = WIDTHS[np.argmax(covered >= min(COVERAGE, covered.max()))]
    weight = len(past) / (len(past) + PRIOR_WEEKS)
    return float(best**weight * PRIOR_WIDTH ** (1 - weight))


def _band(weeks: pl.DataFrame, widths: Doubles) -> tuple[Doubles, Doubles]:
    """For each width and week: nothing with its chance, and otherwise a gamma distribution."""
    mean, variance, none, most = (
        weeks.select("expected", "variance", "none_paid", "most").to_numpy().T
    )
    some = np.maximum(1 - none, 1e-9)
    given = np.maximum(mean / some, 1e-9)  # the mean if anything is paid
    spread = np.maximum((variance + mean**2) / some - given**2, 0) + (SHARED_ERROR * given) ** 2
    shape, tail = given**2 / spread, (1 - COVERAGE) / 2
    low, high = (
        gammaincinv(shape, ((share - none) / some).clip(0, 1)) * given / shape
        for share in (tail, 1 - tail)
    )
    # Stretched in square roots, where errors are nearly symmetric.
    stretch, centre = widths[:, None], np.sqrt(mean)
    low = np.maximum(centre - stretch * np.maximum(centre - np.sqrt(low), 0), 0) ** 2 * (low > 0)
    high = (centre + stretch * np.maximum(np.sqrt(high) - centre, 0)) ** 2
    return low, np.minimum(high, most)
