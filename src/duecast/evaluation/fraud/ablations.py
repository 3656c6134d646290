"""The paper's comparisons, from the user's history alone: no model here sees a report."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from torch import Tensor

from duecast.evaluation.fraud.trees import fit_trees
from duecast.models.fraud.encoder import HistoryEncoder
from duecast.models.fraud.examples import Labelled
from duecast.models.fraud.finetune import finetune
from duecast.models.fraud.train import Plan, pretrain_encoder
from duecast.models.training import repeatable, say_nothing

Scorer = Callable[..., Tensor]

METHODS = ("pretrained", "scratch", "random_negatives", "trees")
LABEL_SHARES = (0.1, 1.0)
SEEDS = 3


class Trial(NamedTuple):
    method: str
    label_share: float
    seed: int


def train_ablations(
    payments: pl.DataFrame, data: Labelled, plan: Plan, jobs: int
) -> dict[Trial, Scorer]:
    seeds = range(plan.seed, plan.seed + SEEDS)
    plans = {}
    for seed in seeds:
        config = replace(plan.config, use_reports=False)
        unmatched = replace(config, encoder=replace(config.encoder, negatives="random"))
        for method in METHODS:
            chosen = unmatched if method == "random_negatives" else config
            plans[method, seed] = replace(plan, config=chosen, seed=seed, report=say_nothing)

    parallel = Parallel(jobs, return_as="generator")
    plan.report("Pretraining the ablations")
    pretrained = list(product(("pretrained", "random_negatives"), seeds))
    results = parallel(delayed(pretrain_encoder)(payments, plans[key]) for key in pretrained)
    encoders = dict(zip(pretrained, results, strict=True))

    trials = [Trial(*each) for each in product(METHODS, LABEL_SHARES, seeds)]
    scorers = parallel(
        delayed(_train)(
            method,
            label_subset(data, share, seed),
            encoders.get((method, seed)),
            plans[method, seed],
        )
        for method, share, seed in trials
    )
    trained = {}
    for trial, scorer in zip(trials, scorers, strict=True):
        plan.report(f"Trained {trial.method}, {trial.label_share:.0%} of labels, seed {trial.seed}")
        trained[trial] = scorer
    return trained


def label_subset(data: Labelled, share: float, seed: int) -> Labelled:
    """That share of each class of the training examples. Validation stays whole."""
    rng, labels = np.random.default_rng(seed), data.training.is_fraud
    kept = np.zeros_like(labels)
    for rows in (np.flatnonzero(labels), np.flatnonzero(~labels)):
        kept[rng.permutation(rows)[: max(round(len(rows) * share), 1)]] = True
    return replace(data, training=data.training.where(kept))


def _train(method: str, data: Labelled, encoder: HistoryEncoder | None, plan: Plan) -> Scorer:
    with repeatable(plan.seed, plan.device):
        if method == "trees":
            return fit_trees(data, use_reports=False, seed=plan.seed)
        return finetune(data, encoder, plan.config, plan.device, plan.report)
