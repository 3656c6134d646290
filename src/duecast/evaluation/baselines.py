"""What a lender would use instead: a moving average, and boosted trees on history features."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl

from duecast.core.debt import MAX_DELAY_DAYS
from duecast.evaluation.debts import as_known_on
from duecast.evaluation.trees import best_constant, boosted

PRODUCT, AVERAGE, TREES = "duecast", "moving-average", "boosted-trees"

_DELAY, _WATCHED = pl.col("delay"), pl.col("watched")
# Chosen by due date, with the unpaid at their days late so far. Learning from the repaid alone
# would show the baselines only the quick payers among the newest debts.
_HAS_DELAY = _WATCHED > 10
# For each prediction: the rows that teach it, its target, its loss and its moving average.
_TASKS = {
    "expected_delay_days": (_HAS_DELAY, _DELAY, "l2", pl.col("recent_days")),
    "expected_log_delay": (_HAS_DELAY, _DELAY.log1p(), "l2", pl.col("log_delay_10")),
    "median_delay_days": (_HAS_DELAY, _DELAY, "l1", pl.col("log_delay_10").exp() - 1),
    "p_late_5": (_WATCHED > 5, _DELAY > 5, "binary", pl.col("late_share_10")),
    "p_late_30": (_WATCHED > 30, _DELAY > 30, "binary", pl.col("late_30_share")),
}


def predict_baselines(
    debts: pl.DataFrame, features: pl.DataFrame, cutoff_day: int, seed: int
) -> dict[str, pl.DataFrame]:
    """Each baseline's predictions for the debts created from the cutoff on, in their order."""
    before = debts["created"] < cutoff_day
    past = as_known_on(debts.filter(before), cutoff_day)
    known, tested = features.filter(before).to_numpy(), features.filter(~before)
    unknown = tested.to_numpy()
    average, trees = {}, {}
    # LightGBM releases the GIL. One core is left for the model, which trains meanwhile.
    with ThreadPoolExecutor(max(pl.thread_pool_size() - 1, 1)) as pool:
        for name, (teaches, target, objective, moving) in _TASKS.items():
            rows, targets = (each.to_numpy() for each in past.select(rows=teaches, targets=target))
            average[name] = moving.fill_null(best_constant(targets[rows], objective))
            trees[name] = pool.submit(boosted, known[rows], targets[rows], unknown, objective, seed)
    fitted = {name: fit.result().clip(0, MAX_DELAY_DAYS) for name, fit in trees.items()}
    return {AVERAGE: tested.select(**average).cast(pl.Float64), TREES: pl.DataFrame(fitted)}
