"""Picks the riskiest share of a stream of scores."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterable

from duecast.errors import DuecastError

DEFAULT_BUDGET = 0.005
RECENT_SCORES = 10_000
SLACK_PAYMENTS = 3_200  # the flags may run ahead or behind by the budget of this many payments
_GOLDEN = 0.6180339887498949  # its multiples spread evenly over 0..1


def check_budget(budget: float) -> None:
    if not 0 < budget < 1:
        raise DuecastError(f"the fraud budget is a share between 0 and 1, not {budget}")


class BudgetThreshold:
    """Flags a score by its rank among recent ones, and leans against any over- or underspend.

    Ranks alone lag behind drift, and leave a tenth of 100 flags to chance.
    """

    def __init__(self, budget: float = DEFAULT_BUDGET, seed_scores: Iterable[float] = ()) -> None:
        """`seed_scores` stand in for recent traffic at first: give the model's quantiles."""
        check_budget(budget)
        self.budget, self.seen, self.flagged = budget, 0, 0
        self._slack = max(budget * SLACK_PAYMENTS, 2)
        self._sorted = sorted(seed_scores)
        # Shuffled, so that the seeds do not leave lowest first.
        order = sorted(range(len(self._sorted)), key=lambda index: index * _GOLDEN % 1)
        self._recent = deque(self._sorted[index] for index in order)

    def flag(self, score: float) -> bool:
        """Whether to warn of this payment. Call it once for each, in the order of scoring."""
        self.seen += 1
        scores = self._sorted
        low, high = bisect_left(scores, score), bisect_right(scores, score)
        place_among_equals = (high - low + 1) * (self.seen * _GOLDEN % 1)
        share_above = (len(scores) - high + place_among_equals) / (len(scores) + 1)

        # With nothing unspent the bar is the budget. It nears all, or nothing, at the slack's ends.
        unspent = (self.budget * self.seen - self.flagged) / self._slack
        flagged = unspent > -1 and share_above < self.budget ** (1 - unspent * abs(unspent))
        self.flagged += flagged

        insort(scores, score)
        self._recent.append(score)
        if len(scores) > RECENT_SCORES:
            del scores[bisect_left(scores, self._recent.popleft())]
        return bool(flagged)
