"""Statistics with intervals, from resampling whole users: one user's rows are not independent."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Column = NDArray[Any]

RESAMPLES = 1000
FEWEST_USERS = 20  # with fewer, a bootstrap interval is far too narrow


class Estimate(Struct, frozen=True):
    """A figure and its 95% interval. Either is None where the data cannot give it."""

    value: float | None
    low: float | None = None
    high: float | None = None

    def above(self, bound: float) -> bool:
        """With the whole interval."""
        return self.low is not None and self.low > bound

    def below(self, bound: float) -> bool:
        return self.high is not None and self.high < bound


class Draws(Struct, frozen=True):
    """A statistic on the data, then on each resample."""

    values: Column

    def __sub__(self, other: Draws) -> Draws:
        """The paired difference. Both must come from the same `Sample`."""
        return Draws(self.values - other.values)

    def root(self) -> Draws:
        return Draws(np.sqrt(self.values))

    def estimate(self) -> Estimate:
        value, resampled = self.values[0], self.values[1:]
        if np.isnan(value):
            return Estimate(None)
        if not len(resampled) or np.isnan(resampled).mean() > 0.01:
            return Estimate(float(value))
        low, high = np.nanquantile(resampled, (0.025, 0.975))
        return Estimate(float(value), float(low), float(high))


class Sample:
    """Rows grouped by user. Every statistic of one sample sees the same resamples."""

    def __init__(self, user_ids: Iterable[str], seed: int) -> None:
        user_ids = list(user_ids)
        ranks = {user_id: rank for rank, user_id in enumerate(sorted(set(user_ids)))}
        self._user = np.fromiter(map(ranks.__getitem__, user_ids), np.intp, len(user_ids))
        self.users = users = len(ranks)
        rng = np.random.default_rng(seed)
        self._counts = np.ones((1 + RESAMPLES * (users >= FEWEST_USERS), users), np.uint8)
        for counts in self._counts[1:]:
            counts[:] = np.bincount(rng.integers(users, size=users), minlength=users)

    def mean(self, values: Column) -> Draws:
        return self.ratio(values, np.ones(len(values)))

    def ratio(self, above: Column, below: Column) -> Draws:
        return Draws(_divide(*self._sums(above, below)))

    def f1(self, actual: Column, predicted: Column) -> Draws:
        return self.ratio(2.0 * (actual & predicted), 1.0 * actual + predicted)

    def correlation(self, x: Column, y: Column) -> Draws:
        """Pearson's."""
        x, y = x - x[:1], y - y[:1]  # so that a constant has a variance of exactly 0
        count, sum_x, sum_y, xx, yy, xy = self._sums(np.ones(len(x)), x, y, x * x, y * y, x * y)
        spread = (count * xx - sum_x**2) * (count * yy - sum_y**2)
        return Draws(_divide(count * xy - sum_x * sum_y, np.sqrt(spread.clip(0))))

    def auc(self, bad: Column, risk: Column) -> Draws:
        """The chance that a bad row has a higher risk than a good one. A tie counts half."""
        by_risk = np.argsort(risk)
        bad, risk, user = bad[by_risk], risk[by_risk], self._user[by_risk]
        good_users, bad_users = user[~bad], user[bad]
        below = np.searchsorted(risk[~bad], risk[bad], "left")
        up_to = np.searchsorted(risk[~bad], risk[bad], "right")
        good = np.zeros(len(good_users) + 1, np.int64)
        wins, pairs = np.empty((2, len(self._counts)))
        for index, counts in enumerate(self._counts):
            np.cumsum(counts.take(good_users), dtype=np.int64, out=good[1:])
            weights = counts.take(bad_users).astype(np.int64)
            wins[index] = weights @ (good.take(below) + good.take(up_to)) / 2
            pairs[index] = weights.sum() * good[-1]
        return Draws(_divide(wins, pairs))

    def average_precision(self, bad: Column, risk: Column) -> Draws:
        """The mean, over bad rows, of the bad share among rows that are at least as risky."""
        by_risk = np.argsort(-risk)
        bad, safety, user = bad[by_risk], -risk[by_risk], self._user[by_risk]
        last_row = np.searchsorted(safety, safety[bad], "right") - 1
        last_bad = np.searchsorted(safety[bad], safety[bad], "right") - 1
        totals, bads = np.empty((2, len(self._counts)))
        for index, counts in enumerate(self._counts):
            rows = counts.take(user).cumsum(dtype=np.int64)
            weights = counts.take(user[bad]).astype(np.int64)
            totals[index] = weights @ (weights.cumsum()[last_bad] / rows[last_row].clip(1))
            bads[index] = weights.sum()
        return Draws(_divide(totals, bads))

    def _sums(self, *columns: Column) -> Column:
        """Each column's total in each resample."""
        by_user = np.array([np.bincount(self._user, each, self.users) for each in columns])
        return np.array([by_user @ counts for counts in self._counts]).T


def _divide(above: Column, below: Column) -> Column:
    quotient: Column = above / np.where(below > 0, below, np.nan)
    return quotient
