"""Train before a cutoff, score every later payment as the worker would, and measure the result."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from datetime import timedelta
from itertools import islice
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from sklearn.metrics import average_precision_score

from duecast.errors import DuecastError
from duecast.evaluation.fraud.ablations import Scorer, Trial, train_ablations
from duecast.evaluation.fraud.trees import fit_trees
from duecast.evaluation.resampling import Column, Sample
from duecast.inference.local import LocalPredictor
from duecast.models.folder import check_replaceable
from duecast.models.fraud.budget import BudgetThreshold
from duecast.models.fraud.examples import before, replay
from duecast.models.fraud.finetune import in_batches
from duecast.models.fraud.info import FRAUD, FraudInfo
from duecast.models.fraud.inputs import FraudRow
from duecast.models.fraud.train import Plan, fit_to_folder, labelled, pretrain_or_tell

FORMAT = 1
PRODUCT, TREES = "duecast", "trees"
RISK_BANDS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.9)
_CHUNK_PAYMENTS = 5_000


class Predictions(NamedTuple):
    tested: pl.DataFrame
    scores: dict[Hashable, Column]  # of PRODUCT, TREES and each ablation's `Trial`
    info: FraudInfo


def predict(
    payments: pl.DataFrame, plan: Plan, model_folder: Path, ablations: bool = False, jobs: int = 1
) -> Predictions:
    """`plan.until` is the cutoff. Frauds after it are reported too, but nothing learns again."""
    earlier = before(payments, plan.until)
    if not 0 < len(earlier) < len(payments):
        first, last = payments["created_at"][0], payments["created_at"][-1]
        raise DuecastError(
            f"the payments run from {first:%Y-%m-%d} to {last:%Y-%m-%d}: "
            "choose a cutoff with some before it to learn from and some from it on to test"
        )
    check_replaceable(model_folder)
    data = labelled(earlier, plan)
    info = fit_to_folder(data, pretrain_or_tell(earlier, plan), plan, model_folder)
    plan.report("Fitting the trees")
    scorers: dict[Hashable, Scorer] = {TREES: fit_trees(data, use_reports=True, seed=plan.seed)}
    if ablations:
        scorers.update(train_ablations(earlier, data, plan, jobs).items())

    plan.report(f"Scoring {len(payments) - len(earlier):,} payments")
    is_tested = np.arange(len(payments)) >= len(earlier)
    model_rows = replay(payments, plan.fields, is_tested, plan.label_delay)
    parts = Parallel(jobs)(
        delayed(_score)(model_folder, scorers, chunk) for chunk in _chunks(model_rows)
    )
    scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Predictions(payments[len(earlier) :], scores, info)


def caught_at(budget: float, scores: Column) -> Column:
    """Each payment's chance of being among the riskiest `budget`: ties share the last places."""
    places = max(round(budget * len(scores)), 1)
    bar = np.partition(scores, -places)[-places]
    above, tied = scores > bar, scores == bar
    chances: Column = above + tied * (places - above.sum()) / tied.sum()
    return chances


def measure(predictions: Predictions, plan: Plan, budget: float) -> dict[str, Any]:
    """The content of metrics.json."""
    tested, scores, info = predictions
    is_fraud, sample = tested["is_fraud"].to_numpy(), Sample(tested["user_id"], plan.seed)
    amounts = tested["amount"].cast(pl.Float64).to_numpy()
    draws = {}
    for name in (PRODUCT, TREES):
        caught = caught_at(budget, scores[name])
        draws[name] = {
            "average_precision": sample.average_precision(is_fraud, scores[name]),
            "recall_at_budget": sample.ratio(caught * is_fraud, is_fraud),
            "precision_at_budget": sample.ratio(caught * is_fraud, caught),
            "amount_recall_at_budget": sample.ratio(
                caught * is_fraud * amounts, is_fraud * amounts
            ),
        }
    draws["difference"] = {key: each - draws[TREES][key] for key, each in draws[PRODUCT].items()}

    threshold = BudgetThreshold(budget, info.score_quantiles)
    flagged = np.array([threshold.flag(score) for score in scores[PRODUCT].tolist()])
    perfect = caught_at(budget, is_fraud.astype(float))
    return {
        "format": FORMAT,
        "model_version": info.model_version,
        "seed": plan.seed,
        "cutoff": plan.until,
        "label_delay_days": plan.label_delay / timedelta(1),
        "budget": budget,
        "attributes": info.fields,
        "tested": {
            "payments": len(tested),
            "users": sample.users,
            "frauds": int(is_fraud.sum()),
            "best_possible_recall": _recall(perfect, is_fraud),
            "simulated": tested["user_id"].str.starts_with("sim-user-").all(),
        },
        "models": {
            name: {key: each.estimate() for key, each in figures.items()}
            for name, figures in draws.items()
        },
        "streaming": {"warned_share": float(flagged.mean()), "recall": _recall(flagged, is_fraud)},
        "money": [
            {
                "currency": currency,
                "fraud": float(amounts[own & is_fraud].sum()),
                "fraud_warned": float(amounts[own & is_fraud & flagged].sum()),
                "honest": float(amounts[own & ~is_fraud].sum()),
                "honest_warned": float(amounts[own & ~is_fraud & flagged].sum()),
            }
            for currency in tested["currency"].unique().sort()
            for own in [(tested["currency"] == currency).to_numpy()]
        ],
        "calibration": _calibration(is_fraud, scores[PRODUCT]),
        "ablations": _ablations(scores, is_fraud, budget),
    }


def _chunks(model_rows: Iterator[FraudRow]) -> Iterator[list[FraudRow]]:
    while chunk := list(islice(model_rows, _CHUNK_PAYMENTS)):
        yield chunk


def _score(
    model_folder: Path, others: Mapping[Hashable, Scorer], model_rows: list[FraudRow]
) -> dict[Hashable, Column]:
    scorers: dict[Hashable, Scorer] = {PRODUCT: LocalPredictor(model_folder, FRAUD).model, **others}
    return {name: in_batches(scorer, model_rows)[:, 0] for name, scorer in scorers.items()}


def _recall(caught: Column, is_fraud: Column) -> float | None:
    return float(caught[is_fraud].mean()) if is_fraud.any() else None


def _calibration(is_fraud: Column, scores: Column) -> list[dict[str, float]]:
    """In bands, since nearly all of the fraud is in the top decile."""
    rows = pl.DataFrame({"observed": is_fraud, "predicted": scores})
    bands = rows.group_by(band=pl.Series(np.searchsorted(RISK_BANDS, scores)))
    figures = bands.agg(pl.mean("predicted", "observed"), count=pl.len())
    return figures.sort("band").drop("band").to_dicts()


def _ablations(
    scores: Mapping[Hashable, Column], is_fraud: Column, budget: float
) -> list[dict[str, Any]]:
    runs: defaultdict[tuple[str, float], list[list[float]]] = defaultdict(list)
    for trial, values in scores.items():
        if isinstance(trial, Trial) and is_fraud.any():
            precision = average_precision_score(is_fraud, values)
            runs[trial[:2]].append([precision, caught_at(budget, values)[is_fraud].mean()])
    return [
        {"method": method, "label_share": share}
        | {
            key: {"mean": fmean(values), "sd": stdev(values), "runs": values}
            for key, values in zip(
                ("average_precision", "recall_at_budget"),
                np.transpose(figures).tolist(),
                strict=True,
            )
        }
        for (method, share), figures in runs.items()
    ]
