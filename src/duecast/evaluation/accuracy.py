"""How well each model predicts delay: Tables 1 and 2 of the paper, and calibration."""

from typing import Any

import numpy as np
import polars as pl

from duecast.core.debt import MAX_DELAY_DAYS
from duecast.evaluation.baselines import AVERAGE, TREES
from duecast.evaluation.debts import judged_at
from duecast.evaluation.measures import calibration, share
from duecast.evaluation.resampling import Draws, Sample

RATE_DAYS = (5, 7, 10, 14, 30, 60)
# Models give a chance at 5 and 30 days. At the other two, the nearer one ranks transactions.
_RANKED_BY = {5: "p_late_5", 10: "p_late_5", 30: "p_late_30", 60: "p_late_30"}
_CHANCE_DAYS = (5, 30)

Models = dict[str, pl.DataFrame]  # each model's predictions, beside the outcomes


def error_window(tested: pl.DataFrame) -> int:
    """The longest wait after the due date that half of the transactions have had."""
    waits = (MAX_DELAY_DAYS - 1, 90, 60, 30, 10, 5)
    return next((days for days in waits if 2 * len(judged_at(tested, days)) >= len(tested)), 0)


def late_rates(tested: pl.DataFrame) -> list[dict[str, Any]]:
    rates = []
    for days in RATE_DAYS:
        late = judged_at(tested, days)["late"]
        rates.append({"days": days, "judged": len(late), "late": late.sum(), "rate": share(late)})
    return rates


def compare(models: Models, window: int, seed: int) -> dict[str, Any]:
    """Each model's measures, and their paired differences from those of each baseline."""
    draws: dict[str, dict[str, Draws]] = {name: {} for name in models}
    for days in sorted({window, *_RANKED_BY}):
        sample = Sample(judged_at(models[TREES], days)["user_id"], seed)
        for name, predictions in models.items():
            judged = judged_at(predictions, days)
            if days == window:
                draws[name] |= _errors(sample, judged)
            if days in _RANKED_BY:
                draws[name] |= _lateness(sample, judged, days)
    return {
        name: {
            "measures": {key: each.estimate() for key, each in own.items()},
            "minus_trees": {
                key: (each - draws[TREES][key]).estimate() for key, each in own.items()
            },
            "minus_average": {
                key: (each - draws[AVERAGE][key]).estimate() for key, each in own.items()
            },
            "calibration": {str(days): _calibration(models[name], days) for days in _CHANCE_DAYS},
            "log_rmse_if_repaid": _log_rmse_if_repaid(models[name]),
        }
        for name, own in draws.items()
    }


def _errors(sample: Sample, judged: pl.DataFrame) -> dict[str, Draws]:
    delay = judged["delay"].to_numpy()
    log_error = np.log1p(delay) - judged["expected_log_delay"].to_numpy()
    return {
        "log_rmse": sample.mean(log_error**2).root(),
        "rmse_days": sample.mean((delay - judged["expected_delay_days"].to_numpy()) ** 2).root(),
        "mae_days": sample.mean(np.abs(delay - judged["median_delay_days"].to_numpy())),
    }


def _lateness(sample: Sample, judged: pl.DataFrame, days: int) -> dict[str, Draws]:
    late, chance = judged["late"].to_numpy(), judged[_RANKED_BY[days]].to_numpy()
    draws = {
        f"auc_{days}": sample.auc(late, chance),
        # As in the paper, the positive class is timely repayment.
        f"f1_{days}": sample.f1(~late, judged["median_delay_days"].to_numpy() <= days),
    }
    if days in _CHANCE_DAYS:
        draws[f"brier_{days}"] = sample.mean((chance - late) ** 2)
    return draws


def _calibration(predictions: pl.DataFrame, days: int) -> list[dict[str, float]]:
    judged = judged_at(predictions, days)
    return calibration(judged["late"], judged[_RANKED_BY[days]])


def _log_rmse_if_repaid(predictions: pl.DataFrame) -> Any:
    """The usual figure, which leaves out the unpaid. It is given to show how much that matters."""
    error = pl.col("delay").log1p() - pl.col("expected_log_delay")
    return predictions.filter("paid").select(error.pow(2).mean().sqrt()).item()
