"""The scores of a batch of users, and what each cause costs them."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.aging import Aging
from duecast.core.arrears import DEFAULT_CAP, TOP_SCORE, UsualDebts, caps_of, is_delinquent
from duecast.core.reasons import FEWEST_POINTS, MOST_REASONS, Cause
from duecast.models.score.counterfactuals import AS_IS, Counterfactuals
from duecast.models.score.features import Features, Users, features_of
from duecast.models.score.scorecard import EVEN_ODDS_SCORE, POINTS_PER_LOG_ODDS, Scorecard
from duecast.models.score.totals import Doubles

USERS_AT_ONCE = 1024
EXPLAINED_FROM_POINTS = 60  # under a newcomer's learned points, which their score is 35 under
_CAUSES = np.arange(len(Cause))[:, None]


class Ratings(NamedTuple):
    chances: Doubles  # of delinquency
    rows: NDArray[np.int64]  # as `core.score.assess` takes them


def rate(scorecard: Scorecard, agings: Sequence[Aging], reasons: bool) -> Ratings:
    parts = [
        _rate(scorecard, some, reasons) for some in batched(agings, USERS_AT_ONCE, strict=False)
    ]
    parts = parts or [Ratings(np.empty(0), np.empty((0, 2), np.int64))]
    return Ratings(*map(np.concatenate, zip(*parts, strict=True)))


def features_on(usual: UsualDebts, agings: Sequence[Aging]) -> Features:
    """What a scorecard would be shown of these users."""
    batches = (
        Counterfactuals(usual, some) for some in batched(agings, USERS_AT_ONCE, strict=False)
    )
    parts = [features_of(usual, each.users(each.as_is())) for each in batches]
    return Features(*(np.concatenate(columns, -1) for columns in zip(*parts, strict=True)))


def _rate(scorecard: Scorecard, agings: Sequence[Aging], reasons: bool) -> Ratings:
    supposed = Counterfactuals(scorecard.usual, agings)
    asked = supposed.with_causes() if reasons else supposed.as_is()
    points = np.zeros(asked.shape)
    points[asked] = _points(scorecard, supposed.users(asked))
    points = np.where(asked, points, points[AS_IS])
    caps = caps_of(supposed.arrears)
    scores = _held_under(caps, points)
    chances = (1 - np.tanh((points[AS_IS] - EVEN_ODDS_SCORE) / (2 * POINTS_PER_LOG_ODDS))) / 2
    chances[is_delinquent(*supposed.arrears[:, AS_IS])] = 1
    columns = [scores[AS_IS], caps[AS_IS] == DEFAULT_CAP]
    if reasons:
        gains = scores[:AS_IS] - scores[AS_IS]
        gains[Cause.UNPAID_DEBTS] *= asked[Cause.UNPAID_DEBTS]
        # A cap, a feature past its range or the foot of the scale can hide each cause's own cost.
        is_low = scores[AS_IS] < scorecard.newcomer_points - EXPLAINED_FROM_POINTS
        if (hidden := is_low & (gains.max(0) < FEWEST_POINTS)).any():
            asked[:], asked[Cause.UNPAID_DEBTS] = False, hidden
            without = _held_under(TOP_SCORE, _points(scorecard, supposed.users(asked)))
            gains[Cause.UNPAID_DEBTS, hidden] = without - scores[AS_IS, hidden]
        costs = (gains * len(Cause) + _CAUSES) * (gains >= FEWEST_POINTS)
        columns += [*np.sort(costs, 0)[: -MOST_REASONS - 1 : -1]]
    return Ratings(chances, np.array(columns).T)


def _points(scorecard: Scorecard, users: Users) -> Doubles:
    values, fixed_points, most_gain = features_of(scorecard.usual, users)
    highest = np.minimum(scorecard.newcomer_points + most_gain, TOP_SCORE)
    points: Doubles = np.minimum(scorecard.points(values), highest) + fixed_points
    return points


def _held_under(caps: NDArray[np.int64] | int, points: Doubles) -> NDArray[np.int64]:
    """Scaled, not cut off, so that capped users still rank among themselves."""
    return np.rint(np.maximum(points, 0) * caps / TOP_SCORE).astype(np.int64)
