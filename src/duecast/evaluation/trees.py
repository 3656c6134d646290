"""Boosted trees, as a risk team would fit them."""

import lightgbm
import numpy as np

from duecast.evaluation.resampling import Column

SETTINGS = {
    "learning_rate": 0.04,
    "num_leaves": 31,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.7,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 5,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
_FEWEST_ROWS = 80  # two leaves
_LARGE_ROWS = 100_000


def boosted(known: Column, target: Column, unknown: Column, objective: str, seed: int) -> Column:
    """Predict the `unknown` rows. `known` is oldest first: its newest rows set the tree count."""
    target = target.astype(np.float64)
    if len(target) < _FEWEST_ROWS or np.ptp(target) == 0:
        return np.full(len(unknown), best_constant(target, objective))
    settings = {**SETTINGS, "objective": objective}
    everything = lightgbm.Dataset(known, target, params=settings)
    older, newer = np.split(np.arange(len(target)), [len(target) * 85 // 100])
    trial = lightgbm.train(
        settings,
        everything.subset(older.tolist()),
        1000,
        valid_sets=[everything.subset(newer.tolist())],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    trees = max(trial.best_iteration, 20)
    # Averaging steadies the fit to a small ledger. A large one is steady already.
    bags = range(3 if len(target) < _LARGE_ROWS else 1)
    seeds = [{"bagging_seed": seed % 2**30 + bag, "feature_fraction_seed": bag} for bag in bags]
    fits = [lightgbm.train(settings | each, everything, trees) for each in seeds]
    predictions = [np.asarray(fit.predict(unknown, num_threads=1)) for fit in fits]
    mean: Column = np.mean(predictions, axis=0)
    return mean


def best_constant(target: Column, objective: str) -> float:
    if not len(target):
        return 0.0
    return float(np.median(target.astype(np.float64)) if objective == "l1" else target.mean())
