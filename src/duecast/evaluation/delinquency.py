"""How well a score told who would fall behind. Loads neither polars nor torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from duecast.core.arrears import DELINQUENT_AFTER_DAYS, TOP_SCORE, UsualDebts
from duecast.evaluation.resampling import Column, Draws, Sample
from duecast.models.score.cases import LATE_DAYS, Case
from duecast.models.score.rating import rate
from duecast.models.score.scorecard import Scorecard

FEWEST_OF_EACH = 30  # bad and good cases, for any verdict
BAND_POINTS = 50


class Scored(NamedTuple):
    scores: Column
    chances: Column


def scores_of(cases: Sequence[Case], scorecard: Scorecard) -> Scored:
    chances, ratings = rate(scorecard, [case.aging for case in cases], reasons=False)
    return Scored(ratings[:, 0], chances)


class Outcomes:
    """The cases not yet `late_days` past due, and which of them went on to be."""

    def __init__(
        self,
        cases: Sequence[Case],
        usual: UsualDebts,
        late_days: int = DELINQUENT_AFTER_DAYS,
        seed: int = 0,
    ) -> None:
        is_last = late_days == DELINQUENT_AFTER_DAYS
        self.kept = [
            index
            for index, case in enumerate(cases)
            if (case.is_open(usual) if is_last else case.aging.days_past_due <= late_days)
        ]
        self.cases, column = [cases[index] for index in self.kept], LATE_DAYS.index(late_days)
        self.bad = np.array([case.answers(usual)[column] for case in self.cases], bool)
        self.sample = Sample([case.user_id for case in self.cases], seed)

    @property
    def enough(self) -> bool:
        return bool(min(self.bad.sum(), (~self.bad).sum()) >= FEWEST_OF_EACH)

    def gini(self, risks: Column) -> Draws:
        return Draws(2 * self.sample.auc(self.bad, risks).values - 1)

    def measures(self, scorecard: Scorecard) -> dict[str, Draws]:
        scores, chances = scores_of(self.cases, scorecard)
        predicted, observed = self.sample.mean(chances), self.sample.mean(self.bad)
        return {
            "gini": self.gini(-scores),
            "brier": self.sample.mean((chances - self.bad) ** 2),
            "predicted": predicted,
            "observed": observed,
            "observed_over_predicted": self.sample.ratio(self.bad, chances),
        }

    def bands(self, scorecard: Scorecard) -> list[dict[str, Any]]:
        """Only those that hold a case."""
        scores, chances = scores_of(self.cases, scorecard)
        lowest = scores.clip(max=TOP_SCORE - 1) // BAND_POINTS * BAND_POINTS
        return [
            {
                "lowest_score": int(band),
                "cases": int((lowest == band).sum()),
                "predicted": float(chances[lowest == band].mean()),
                "observed": float(self.bad[lowest == band].mean()),
            }
            for band in np.unique(lowest)
        ]
