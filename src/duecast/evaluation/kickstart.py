"""Learn cohort priors from first transactions, and test them on later newcomers."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import polars as pl

from duecast.core.calendar import date_of
from duecast.core.cohorts import HIGHEST_PRIOR, LOWEST_PRIOR, Cohort, Priors
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.trust_scf import NEWCOMER_SCORE, risk_of, score_of
from duecast.errors import DuecastError
from duecast.evaluation.debts import as_known_on, end_day_of, judged_at, with_outcomes
from duecast.evaluation.resampling import Estimate, Sample
from duecast.ledger.users import Users

HORIZON_DAYS = 30  # each first transaction is watched this long, so that one default is no cohort
LATE_DAYS = 5
HALF_WEIGHT_USERS = 50  # a cohort of this size keeps half of its difference from the book
FEWEST_IN_COHORT = 10
FEWEST_OF_EACH_OUTCOME = 5  # with fewer late or punctual newcomers, an interval misleads
HELD_OUT_SHARE = 0.25


def first_delays(debts: pl.DataFrame, day: int | None = None) -> pl.DataFrame:
    """For each user whose first transaction was due long enough before `day`, its `delay`.

    One that is still unpaid has the whole horizon. Several of one moment give their mean.
    """
    known = with_outcomes(debts) if day is None else as_known_on(debts, min(day, end_day_of(debts)))
    first = known.filter(pl.col("created") == pl.min("created").over("user_id"))
    return (
        judged_at(first, HORIZON_DAYS)
        .group_by("user_id")
        .agg(pl.min("created"), pl.col("delay").clip(0, HORIZON_DAYS).mean())
        .sort("user_id")
    )


def learn(firsts: pl.DataFrame, users: Users, attributes: Sequence[str]) -> Priors:
    """A cohort's potential risk is a newcomer's, moved by its shrunk difference in delay."""
    if firsts.is_empty():
        raise DuecastError(
            f"there is nothing to learn from: no first transaction had been due for {HORIZON_DAYS} "
            "days"
        )
    delays = defaultdict(list)
    for user_id, delay in firsts.select("user_id", "delay").iter_rows():
        own = users.get(user_id, {})
        if all(name in own for name in attributes):
            delays[tuple(own[name] for name in attributes)].append(delay)
    book_mean, cohorts = fmean(firsts["delay"]), []
    for values, own_delays in sorted(delays.items()):
        size, mean = len(own_delays), fmean(own_delays)
        if size >= FEWEST_IN_COHORT:
            extra_days = (mean - book_mean) * size / (size + HALF_WEIGHT_USERS)
            score = score_of(risk_of(NEWCOMER_SCORE) + extra_days / MAX_DELAY_DAYS)
            bounded = min(max(score, LOWEST_PRIOR), HIGHEST_PRIOR)
            cohorts.append(Cohort(values, size, round(mean, 2), bounded))
    return Priors(attributes, cohorts)


def hold_out(
    debts: pl.DataFrame, users: Users, attributes: Sequence[str], day: int | None
) -> list[str]:
    """Learn before `day`, by default that of the newest users, and judge on those who came later.

    Returns the verdict, then its figures.
    """
    everyone = first_delays(debts)
    if day is None:
        day = int(np.quantile(everyone["created"].to_numpy(), 1 - HELD_OUT_SHARE))
    earlier, later = first_delays(debts, day), everyone.filter(pl.col("created") >= day)
    delay = later["delay"].to_numpy()
    late = delay > LATE_DAYS
    counts = (
        f"Users to learn from before {date_of(day)}: {len(earlier):,}. Later newcomers to judge "
        f"on: {len(later):,}, with {late.sum():,} over {LATE_DAYS} days late."
    )
    too_few = [f"Not tested: too few newcomers to compare with a flat {NEWCOMER_SCORE}.", counts]
    if earlier.is_empty() or min(late.sum(), (~late).sum()) < FEWEST_OF_EACH_OUTCOME:
        return too_few

    priors = learn(earlier, users, attributes)
    scores = [priors.score(users.get(each, {})) or NEWCOMER_SCORE for each in later["user_id"]]
    extra_days = (np.array([*map(risk_of, scores)]) - risk_of(NEWCOMER_SCORE)) * MAX_DELAY_DAYS
    sample, flat_error = Sample(later["user_id"], seed=0), delay - fmean(earlier["delay"])
    auc = sample.auc(late, extra_days).estimate()
    if auc.low is None or auc.high is None:
        return too_few
    flat = sample.mean(flat_error**2).root()
    change = (sample.mean((flat_error - extra_days) ** 2).root() - flat).estimate()
    if auc.low > 0.5:
        verdict = f"The priors rank later newcomers better than a flat {NEWCOMER_SCORE}."
    elif auc.high < 0.5:
        verdict = f"The priors rank later newcomers worse than a flat {NEWCOMER_SCORE}."
    else:
        verdict = f"The priors are not shown to beat a flat {NEWCOMER_SCORE}."
    return [
        verdict,
        counts,
        f"AUC for being that late: {_interval(auc, '.3f')}, against 0.5.",
        f"RMSE of the delay: {flat.estimate().value:.2f} days when flat. "
        f"The priors change it by {_interval(change, '+.2f')}.",
    ]


def _interval(figure: Estimate, spec: str) -> str:
    return f"{figure.value:{spec}} (95% interval {figure.low:{spec}} to {figure.high:{spec}})"
