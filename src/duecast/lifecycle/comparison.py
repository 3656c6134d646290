"""How good predictions were, by measures that a debt still open does not bias."""

from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from duecast.evaluation.debts import judged_at
from duecast.evaluation.resampling import Draws, Estimate, Sample
from duecast.lifecycle.score_check import ScoreComparison

LATE_DAYS = (5, 30)
FEWEST_JUDGED = 200
ERRORS = {
    "brier_5": "Brier score, over 5 days late",
    "brier_30": "Brier score, over 30 days late",
    "mae_30": "Mean error in days, counting up to 30",
}
Finding = Literal["better", "worse", "mixed", "no_difference", "too_few"]
_VERDICTS: dict[Finding, str] = {
    "better": "Model {0} is better than model {1}.",
    "worse": "Model {0} is worse than model {1}.",
    "mixed": "Model {0} is better than model {1} on one measure and worse on another.",
    "no_difference": "The difference between models {0} and {1} is within noise.",
    "too_few": "Too few transactions have come due to compare models {0} and {1}.",
}


class Comparison(Struct):
    """Two models on the same transactions. Each measure is an error, so lower is better."""

    challenger: str
    incumbent: str
    finding: Finding
    verdict: str
    judged: dict[int, int]  # by days late
    challenger_errors: dict[str, Estimate]
    incumbent_errors: dict[str, Estimate]
    differences: dict[str, Estimate]
    score: ScoreComparison | None


def measures(debts: pl.DataFrame) -> dict[str, Draws]:
    """`ERRORS`, and calibration, on those of the predictions whose answer is known by now."""
    draws = {}
    for days in LATE_DAYS:
        judged = judged_at(debts, days)
        sample = Sample(judged["user_id"], seed=0)
        late, chance = judged["late"].to_numpy(), judged[f"p_late_{days}"].to_numpy()
        draws[f"brier_{days}"] = sample.mean((chance - late) ** 2)
        draws[f"predicted_{days}"] = sample.mean(chance)
        draws[f"observed_{days}"] = sample.mean(late)
        draws[f"gap_{days}"] = draws[f"observed_{days}"] - draws[f"predicted_{days}"]
    # A capped delay is known once the cap has passed, and its median is the capped median.
    delay, median = (
        judged[name].to_numpy().clip(max=30) for name in ("delay", "median_delay_days")
    )
    return draws | {"mae_30": sample.mean(np.abs(delay - median))}


def judged_counts(debts: pl.DataFrame) -> dict[int, int]:
    return {days: len(judged_at(debts, days)) for days in LATE_DAYS}


def compare_models(
    challenger: str,
    incumbent: str,
    challenger_rows: pl.DataFrame,
    incumbent_rows: pl.DataFrame,
    score: ScoreComparison | None,
) -> Comparison:
    """The two tables hold the same transactions, each with one model's predictions."""
    ours, theirs = measures(challenger_rows), measures(incumbent_rows)
    judged = judged_counts(challenger_rows)
    differences = {name: (ours[name] - theirs[name]).estimate() for name in ERRORS}
    intervals = [
        (each.low, each.high)
        for name, each in differences.items()
        if each.low is not None and each.high is not None and enough(name, judged)
    ]
    better, worse = any(high < 0 for _, high in intervals), any(low > 0 for low, _ in intervals)
    if score:
        better, worse = better or score.better, worse or score.worse
    finding: Finding = "no_difference" if intervals else "too_few"
    if better or worse:
        finding = "mixed" if better and worse else "better" if better else "worse"
    return Comparison(
        challenger,
        incumbent,
        finding,
        _VERDICTS[finding].format(challenger, incumbent),
        judged,
        {name: ours[name].estimate() for name in ERRORS},
        {name: theirs[name].estimate() for name in ERRORS},
        differences,
        score,
    )


def enough(measure: str, judged: dict[int, int]) -> bool:
    return judged[int(measure.rpartition("_")[2])] >= FEWEST_JUDGED
