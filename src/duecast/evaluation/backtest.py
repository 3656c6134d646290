"""Train before a cutoff, predict the rest of the ledger, and measure the result."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl

from duecast.config import Settings
from duecast.core.calendar import Calendar, date_of
from duecast.errors import DuecastError
from duecast.evaluation.accuracy import Models, compare, error_window, late_rates
from duecast.evaluation.baselines import PRODUCT, predict_baselines
from duecast.evaluation.cash import judge_cash
from duecast.evaluation.cutoffs import cutoff_tables
from duecast.evaluation.debts import (
    KEY,
    debts_of,
    end_day_of,
    judged_at,
    require_payment_dates,
    with_outcomes,
)
from duecast.evaluation.features import history_features
from duecast.evaluation.replay import PREDICTED, drawn_rows, predict_rows, serve
from duecast.evaluation.score_backtest import judge_delinquency
from duecast.evaluation.scores import judge_scores
from duecast.evaluation.warnings import judge_warnings
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_by_user
from duecast.models.delay.config import ModelConfig
from duecast.models.delay.train import train_model
from duecast.models.training import tell

FORMAT = 1


@dataclass(frozen=True)
class Plan:
    cutoff_day: int
    settings: Settings
    config: ModelConfig
    ablations: dict[str, ModelConfig]
    seed: int = 0


class Predictions(NamedTuple):
    debts: pl.DataFrame  # the whole ledger, with outcomes
    models: Models  # the same transactions in the same order for each
    warnings: pl.DataFrame
    model_version: str
    delinquency: dict[str, Any]
    cash: dict[str, Any]


def predict(ledger: pl.DataFrame, plan: Plan, model_folder: Path) -> Predictions:
    """Every model's predictions for the transactions created from the cutoff on."""
    calendar, cutoff_day = Calendar(plan.settings.zone), plan.cutoff_day
    require_payment_dates(ledger)
    debts = debts_of(ledger, calendar)
    _check_cutoff(debts, cutoff_day)
    cutoff = calendar.start(cutoff_day)

    def train(config: ModelConfig, folder: Path) -> LocalPredictor:
        train_model(events_by_user(ledger, cutoff), cutoff, calendar, folder, config, plan.seed)
        return LocalPredictor(folder)

    features = history_features(debts)
    with ThreadPoolExecutor(1) as beside:  # training uses one core
        fitting = beside.submit(predict_baselines, debts, features, cutoff_day, plan.seed)
        predictor = train(plan.config, model_folder)
        tell("Fitting the baselines")
        baselines = fitting.result()
    tell("Scoring the ledger")
    served = serve(ledger, partial(LocalPredictor, model_folder), cutoff_day, plan.settings)

    tell("Judging the score")
    delinquency = judge_delinquency(
        ledger, debts, predictor.scorecard, cutoff_day, calendar, plan.seed
    )

    tell("Forecasting cash")
    last_days = int(debts["created"][-1]), end_day_of(debts) - 1
    cash = judge_cash(ledger, model_folder, cutoff_day, *last_days, calendar)

    debts = with_outcomes(debts).hstack(features.select("utilization", "overdue"))
    tested = debts.filter(pl.col("created") >= cutoff_day)

    def aligned(predictions: pl.DataFrame) -> pl.DataFrame:
        predictions = predictions.unique(KEY, keep="last")  # one may be voided and then stand again
        return tested.join(predictions, KEY, "left", validate="1:1", maintain_order="left")

    models = {PRODUCT: aligned(served.predictions)}
    models |= {name: tested.hstack(predictions) for name, predictions in baselines.items()}
    rows = dict(drawn_rows(events_by_user(ledger), calendar, cutoff_day) if plan.ablations else ())
    for name, config in plan.ablations.items():
        tell(f"Ablation: {name}")
        with TemporaryDirectory() as scratch:
            models[name] = aligned(predict_rows(rows, train(config, Path(scratch, "model"))))
    # A correction may have moved a transaction past the cutoff after it was predicted.
    is_predicted = models[PRODUCT][PREDICTED[0]].is_not_null()
    models = {name: rows.filter(is_predicted) for name, rows in models.items()}
    return Predictions(debts, models, served.warnings, predictor.model_version, delinquency, cash)


def measure(predictions: Predictions, plan: Plan) -> dict[str, Any]:
    """The content of metrics.json."""
    debts, models, warnings, model_version, delinquency, cash = predictions
    tested = models[PRODUCT]
    window = error_window(tested)
    judged, approved_from = judged_at(tested, window), plan.settings.credit_policy.approved_from
    return {
        "format": FORMAT,
        "model_version": model_version,
        "seed": plan.seed,
        "cutoff": date_of(plan.cutoff_day),
        "ledger": {
            "first_day": date_of(int(debts["created"][0])),
            "last_day": date_of(end_day_of(debts) - 1),
            "zone": plan.settings.zone.key,
            "transactions": len(debts),
            "users": debts["user_id"].n_unique(),
            "unpaid": (~debts["paid"]).sum(),
            "simulated": debts["user_id"].str.starts_with("sim-user-").all(),
        },
        "tested": {
            "transactions": len(tested),
            "users": tested["user_id"].n_unique(),
            "unpaid": (~tested["paid"]).sum(),
            "error_window_days": window,
            "judged": len(judged),
            "judged_unpaid": (~judged["paid"]).sum(),
        },
        "late_rates": late_rates(tested),
        "models": compare(models, window, plan.seed),
        "score": judge_scores(tested, window, plan.seed),
        "delinquency": delinquency,
        "cutoffs": cutoff_tables(tested, approved_from),
        "approved_from": approved_from,
        "cash": cash,
        "warnings": {
            "thresholds": asdict(plan.settings.warnings),
            **judge_warnings(warnings, debts, plan.cutoff_day, plan.seed),
        },
    }


def _check_cutoff(debts: pl.DataFrame, cutoff_day: int) -> None:
    first, last = int(debts["created"][0]), int(debts["created"][-1])
    if not first < cutoff_day <= last:
        raise DuecastError(
            f"the ledger's transactions run from {date_of(first)} to {date_of(last)}: "
            "choose a cutoff with some before it to learn from and some from it on to test"
        )
