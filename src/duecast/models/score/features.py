"""The scorecard's inputs, and the terms of the score that are fixed and not learned.

Every feature is worse when higher. Earnings only lower features, and all else only raises them.
"""

from typing import NamedTuple

import numpy as np

from duecast.core.arrears import UsualDebts
from duecast.core.evidence import (
    DAILY_FADE,
    FULL_TERM_DAYS,
    HALF_LIVES,
    LINEAR_MEASURES,
    MEASURES,
    MEMORY_DAYS,
    ROOTED_MEASURES,
    YEAR_DAYS,
    YEARS,
)
from duecast.models.score.totals import (
    ARREARS,
    BALANCE,
    BY_YEAR,
    COUNTED,
    EARNED,
    LATE,
    OWED,
    UNLIMITED,
    Doubles,
)

PRIOR_DEBTS = 1.0  # added to all earnings, so that trifles stay trifling
PRIOR_LATENESS = 0.1
TRIFLE, MOST_POINTS_FOR_A_TRIFLE = 0.01, 8  # the fixed terms can add one more
EXPOSURE_POINTS = 50
FIRST_EVIDENCE_DEBTS, FIRST_EVIDENCE_POINTS = 0.5, 20
HALF_EVIDENCE_DEBTS, MORE_EVIDENCE_POINTS = 4, 15
MOST_POINTS_FOR_A_YEAR, FULL_WEIGHT_DAYS = 400, 2 * YEAR_DAYS

# For each kind of feature: how many there are, their range, and whether earnings move them.
_KINDS = (
    (len(HALF_LIVES) * LINEAR_MEASURES, -4.6, 1.8, True),  # rates of lateness
    (OWED.stop - OWED.start, -3.5, 3.5, True),  # what is owed, over what was repaid
    (len(HALF_LIVES), -6.0, 0.0, True),  # how little was repaid
    (len(HALF_LIVES) * ROOTED_MEASURES, -2.3, 4.1, False),  # late lots
    (COUNTED.stop - COUNTED.start, -2.3, 4.1, False),  # open lots
)
LOWEST, HIGHEST, MOVED_BY_EARNINGS = np.repeat(
    [kind[1:] for kind in _KINDS], [kind[0] for kind in _KINDS], 0
).T
# Earnings times this are at most the mean balance that was repaid, and so at most the highest.
_BALANCE_SHARES = (1 - DAILY_FADE**FULL_TERM_DAYS)[:, None]
# By how many years back, and by today's place in its year.
_YEAR_WEIGHTS = np.interp(np.arange(MEMORY_DAYS), (FULL_WEIGHT_DAYS, MEMORY_DAYS), (1, 0)).reshape(
    YEARS, -1
)


class Users(NamedTuple):
    """Users as they are, or as they would be without a cause. They are on the last axis."""

    day: Doubles
    earned: Doubles
    lateness: Doubles
    open: Doubles
    limit_points: Doubles
    cohort_points: Doubles


class Features(NamedTuple):
    values: Doubles  # (features, users)
    fixed_points: Doubles
    most_gain: Doubles  # over a newcomer, from the learned part


# Nothing owed, repaid or late.
NEWCOMER = Users(
    np.zeros(1),
    np.zeros((BALANCE.stop, 1)),
    np.zeros((len(HALF_LIVES), MEASURES, 1)),
    np.zeros((UNLIMITED.stop, 1)),
    np.zeros(1),
    np.zeros(1),
)


def features_of(usual: UsualDebts, users: Users) -> Features:
    # Short terms earn less, so the amounts that are set against earnings count for less too.
    scale = min(usual.terms_days / FULL_TERM_DAYS, 1) or 1
    earned, lateness = users.earned[EARNED] + PRIOR_DEBTS, users.lateness + users.open[LATE]
    rates = (lateness[:, :LINEAR_MEASURES] * scale + PRIOR_LATENESS) / earned[:, None] + 0.01
    values = np.concatenate(
        [
            *rates,
            users.open[OWED] * scale / earned[1] + 0.03,
            1 / earned,
            *(lateness[:, LINEAR_MEASURES:] + 0.1),
            users.open[COUNTED] + 0.1,
        ]
    )
    weights, by_year = _year_weights(users.day), users.earned[BY_YEAR]
    gains = np.minimum(
        by_year * (MOST_POINTS_FOR_A_TRIFLE / TRIFLE), weights * MOST_POINTS_FOR_A_YEAR
    )
    return Features(
        np.log(values, out=values), _fixed_points(users, (by_year * weights).sum(0)), gains.sum(0)
    )


def evidence_of(day: Doubles, earned: Doubles) -> Doubles:
    """The usual debts that each has repaid, older years counting for less and at last nothing."""
    evidence: Doubles = (earned[BY_YEAR] * _year_weights(day)).sum(0)
    return evidence


def limit_points(owed_e4: Doubles, limit_e4: Doubles, usual_e4: Doubles) -> Doubles:
    excess = np.log2((owed_e4 + usual_e4) / (np.minimum(limit_e4, owed_e4) + usual_e4))
    points: Doubles = (owed_e4 > limit_e4) * EXPOSURE_POINTS * (1 + excess / 2)
    return points


def _year_weights(day: Doubles) -> Doubles:
    return _YEAR_WEIGHTS.take(day.astype(np.intp) % YEAR_DAYS, 1)


def _fixed_points(users: Users, evidence: Doubles) -> Doubles:
    """At most 0. A cohort's points stand in for first evidence, so earning it never costs any."""
    unproven = np.maximum(1 - evidence / FIRST_EVIDENCE_DEBTS, 0)
    thin = unproven * (FIRST_EVIDENCE_POINTS - users.cohort_points)
    thin += MORE_EVIDENCE_POINTS * HALF_EVIDENCE_DEBTS / (evidence + HALF_EVIDENCE_DEBTS)

    repaid_balance = (users.earned[BALANCE] * _BALANCE_SHARES).max(0)
    doublings = np.log2(np.maximum(users.open[UNLIMITED][0] / (5 + 5 * repaid_balance), 1))
    unlimited = EXPOSURE_POINTS * np.minimum(doublings, 0.8 + doublings / 5)
    arrears = 10 * np.log2(1 + users.open[ARREARS][0])
    points: Doubles = -(thin + unlimited + users.limit_points + arrears)
    return points
