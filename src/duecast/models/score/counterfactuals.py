"""Users as they are, and as they would be without each cause of a lower score."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from duecast.core.aging import Aging
from duecast.core.arrears import UsualDebts
from duecast.core.cohorts import HIGHEST_PRIOR
from duecast.core.reasons import Cause
from duecast.core.trust_scf import NEWCOMER_SCORE
from duecast.models.score.features import FIRST_EVIDENCE_POINTS, Users, evidence_of, limit_points
from duecast.models.score.totals import LATE, OWED, Part, earned_by, totals_of

Asked = NDArray[np.bool_]  # (each `Cause` and then `AS_IS`, users)

AS_IS = len(Cause)
THIN_DEBTS = 3  # with less evidence, the lack of it is a reason
_POINTS_PER_PRIOR_POINT = FIRST_EVIDENCE_POINTS / (HIGHEST_PRIOR - NEWCOMER_SCORE)

# What goes with each cause: a `Part`, and some of `Arrears.weighed`.
_PARTS_KEPT, _ARREARS_KEPT = np.ones((AS_IS + 1, len(Part))), np.ones((5, AS_IS + 1, 1))
_PARTS_KEPT[Cause.PAST_DUE, Part.OVERDUE] = _ARREARS_KEPT[:2, Cause.PAST_DUE] = 0
_PARTS_KEPT[Cause.WRITTEN_OFF, Part.WRITTEN_OFF] = _ARREARS_KEPT[2:4, Cause.WRITTEN_OFF] = 0
_ARREARS_KEPT[4, [Cause.LATE_HISTORY, Cause.PROBATION]] = 0
_PARTS_KEPT[Cause.EXPOSURE, Part.NOT_DUE] = 0
_PARTS_KEPT[Cause.UNPAID_DEBTS] = _ARREARS_KEPT[:, Cause.UNPAID_DEBTS] = 0


class Counterfactuals:
    def __init__(self, usual: UsualDebts, agings: Sequence[Aging]) -> None:
        self._usual, self._totals = usual, totals_of(usual, agings)
        priors = np.array([aging.prior_score or NEWCOMER_SCORE for aging in agings])
        self._cohort_points = (priors - NEWCOMER_SCORE) * _POINTS_PER_PRIOR_POINT
        weighed = np.zeros((len(_ARREARS_KEPT), 1, len(agings)))
        if some := {
            i: each.arrears.weighed(usual) for i, each in enumerate(agings) if each.arrears
        }:
            weighed[:, 0, list(some)] = np.array(list(some.values())).T
        self.arrears = weighed * _ARREARS_KEPT  # (`Arrears.weighed`, as `Asked`)

    def as_is(self) -> Asked:
        asked = np.zeros(self.arrears.shape[1:], bool)
        asked[AS_IS] = True
        return asked

    def with_causes(self) -> Asked:
        """Those that each user has, and that are more than a cap."""
        totals, asked = self._totals, self.as_is()
        asked[Cause.PAST_DUE] = totals.open[Part.OVERDUE, OWED.start]
        asked[Cause.WRITTEN_OFF] = totals.open[Part.WRITTEN_OFF, LATE.start]
        asked[Cause.LATE_HISTORY] = totals.lateness[-1, 0]
        asked[Cause.EXPOSURE] = totals.open[Part.NOT_DUE, OWED.start]
        asked[Cause.THIN_EVIDENCE] = evidence_of(totals.day, totals.earned) < THIN_DEBTS
        asked[Cause.UNPAID_DEBTS] = asked[Cause.PAST_DUE] & asked[Cause.WRITTEN_OFF]
        return asked

    def users(self, asked: Asked) -> Users:
        """One for each true cell, row by row."""
        totals, cells = self._totals, np.flatnonzero(asked)
        user, ends = cells % len(totals.day), asked.sum(1).cumsum().tolist()
        day, earned = totals.day[user], totals.earned.take(user, 1)
        lateness, open_lots = totals.lateness.take(user, 2), totals.open.sum(0).take(user, 1)
        for cause, start, end in zip(Cause, [0, *ends], ends, strict=False):
            if start == end:
                continue
            own, these = user[start:end], slice(start, end)
            if cause in (Cause.LATE_HISTORY, Cause.UNPAID_DEBTS):
                lateness[:, :, these] = 0
            if cause == Cause.THIN_EVIDENCE:
                earned[:, these] += earned_by(
                    self._usual, 1, self._usual.terms_days, day[these], day[these]
                )
            elif cause != Cause.LATE_HISTORY:
                kept = _PARTS_KEPT[cause, :, None, None]
                open_lots[:, these] = (totals.open.take(own, 2) * kept).sum(0)
                if cause != Cause.EXPOSURE:
                    earned[:, these] += (totals.earned_if_paid.take(own, 2) * (1 - kept)).sum(0)
        over_limit = limit_points(_PARTS_KEPT @ totals.owed_e4, totals.limit_e4, totals.usual_e4)
        if over_limit.shape[1] > len(totals.day):
            over_limit = np.maximum.reduceat(over_limit, totals.first_account, 1)
        return Users(
            day, earned, lateness, open_lots, over_limit.take(cells), self._cohort_points[user]
        )
