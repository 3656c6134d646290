"""Whether the serving score still means what it says."""

from msgspec import Struct

from duecast.evaluation.delinquency import Outcomes, scores_of
from duecast.evaluation.resampling import Column, Estimate
from duecast.lifecycle.comparison import FEWEST_JUDGED
from duecast.lifecycle.psi import PSI_LIMIT, psi
from duecast.lifecycle.score_check import StoredBook
from duecast.models.score.scorecard import Scorecard

RATE_FACTOR_LIMIT = 1.5  # between the observed and the predicted share of delinquents


class ScoreHealth(Struct):
    cases: int
    bad: int
    measures: dict[str, Estimate]
    psi: float | None
    findings: list[str]


def score_health(book: StoredBook, scorecard: Scorecard, recent_days: int) -> ScoreHealth:
    outcomes, findings = Outcomes(book.newest_answered(), scorecard.usual), []
    measures = {name: draws.estimate() for name, draws in outcomes.measures(scorecard).items()}
    factor = measures["observed_over_predicted"]
    if outcomes.enough and (factor.above(RATE_FACTOR_LIMIT) or factor.below(1 / RATE_FACTOR_LIMIT)):
        observed, predicted = measures["observed"].value, measures["predicted"].value
        findings.append(f"{observed:.1%} of users fell behind where it expected {predicted:.1%}.")

    def scores_on(day: int) -> Column:
        """Of those who owe, since who is about to draw is known only of the past."""
        owing = [case for case in book.cases([day]) if case.aging.open_e4]
        return scores_of([c for c in owing if c.is_open(scorecard.usual)], scorecard).scores

    before, now = (scores_on(book.end_day - 1 - back) for back in (recent_days, 0))
    shift = psi(before, now) if min(len(before), len(now)) >= FEWEST_JUDGED else None
    if shift is not None and shift > PSI_LIMIT:
        findings.append(f"Its scores have shifted (PSI {shift:.2f}).")
    return ScoreHealth(len(outcomes.bad), int(outcomes.bad.sum()), measures, shift, findings)
