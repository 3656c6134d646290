"""The score beside what a lender would use instead: mean past delay, and boosted trees."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from duecast.core.arrears import DELINQUENT_AFTER_DAYS
from duecast.core.calendar import Calendar
from duecast.evaluation.baselines import PRODUCT, TREES
from duecast.evaluation.debts import end_day_of
from duecast.evaluation.delinquency import Outcomes, scores_of
from duecast.evaluation.features import history_on
from duecast.evaluation.resampling import Column
from duecast.evaluation.trees import boosted
from duecast.ledger.events import events_by_user
from duecast.models.score.cases import HORIZON_DAYS, answered_days, cases_of
from duecast.models.score.rating import features_on
from duecast.models.score.sample import FEWEST_DAYS_APART, MOST_CASES
from duecast.models.score.scorecard import Scorecard

MEAN_DELAY = "mean-past-delay"
JUDGED_DAYS = (DELINQUENT_AFTER_DAYS, 10)
MOST_DATES = 12


def judge_delinquency(
    ledger: pl.DataFrame,
    debts: pl.DataFrame,
    scorecard: Scorecard,
    cutoff_day: int,
    calendar: Calendar,
    seed: int,
) -> dict[str, Any]:
    """On every 30th day from the cutoff whose next 90 the ledger covers."""
    end_day = min(end_day_of(debts), int(debts["created"][-1]) + 1)
    tested_days = answered_days(cutoff_day - 1, end_day)[:MOST_DATES]
    first_day, users = int(debts["created"][0]), debts["user_id"].n_unique()
    step = max(FEWEST_DAYS_APART, (cutoff_day - first_day) * users // (2 * MOST_CASES))
    days = [*answered_days(first_day, cutoff_day, step), *tested_days] if tested_days else []
    cases = [case for own in events_by_user(ledger) for case in cases_of(own, days, calendar)]
    cases.sort(key=lambda case: case.aging.day)
    split = sum(case.aging.day + HORIZON_DAYS < cutoff_day for case in cases)
    if split == len(cases):
        return {"dates": 0, "by_days": {}, "bands": []}

    asked = pl.DataFrame(
        {"user_id": [c.user_id for c in cases], "day": [c.aging.day for c in cases]}
    )
    history = history_on(debts, asked)
    # The trees see all that the scorecard sees, and are free of its laws.
    table = np.hstack(
        [history.to_numpy(), features_on(scorecard.usual, [c.aging for c in cases]).values.T]
    )
    mean_delay = history["log_delay_100"].fill_null(history["log_delay_100"][:split].mean() or 0)
    outcomes = partial(Outcomes, usual=scorecard.usual, seed=seed)

    by_days = {}
    for late_days in JUDGED_DAYS:
        past, tested = (outcomes(c, late_days=late_days) for c in (cases[:split], cases[split:]))
        rows = np.array(tested.kept, np.intp) + split
        risks = {
            PRODUCT: -scores_of(tested.cases, scorecard).scores,
            MEAN_DELAY: mean_delay.to_numpy()[rows],
            TREES: boosted(table[past.kept], past.bad, table[rows], "binary", seed),
        }
        by_days[str(late_days)] = _ranking(tested, risks)
    tested = outcomes(cases[split:])
    figures = {name: draws.estimate() for name, draws in tested.measures(scorecard).items()}
    return {
        "dates": len(tested_days),
        "by_days": by_days,
        "predicted": figures["predicted"],
        "observed": figures["observed"],
        "bands": tested.bands(scorecard),
    }


def _ranking(tested: Outcomes, risks: dict[str, Column]) -> dict[str, Any]:
    ginis = {name: tested.gini(risk) for name, risk in risks.items()}
    return {
        "cases": len(tested.bad),
        "bad": int(tested.bad.sum()),
        "enough": tested.enough,
        "gini": {name: draws.estimate() for name, draws in ginis.items()},
        "minus_trees": (ginis[PRODUCT] - ginis[TREES]).estimate(),
        "minus_mean_delay": (ginis[PRODUCT] - ginis[MEAN_DELAY]).estimate(),
    }
