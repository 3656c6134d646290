"""Fits a copy of the encoder and a risk head to one business's labels."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor, nn

from duecast.models.fraud.config import FraudConfig
from duecast.models.fraud.encoder import HistoryEncoder
from duecast.models.fraud.examples import Examples, Labelled
from duecast.models.fraud.inputs import FraudRow
from duecast.models.fraud.network import AMOUNT_QUANTILES, AMOUNT_STEPS, FraudModel
from duecast.models.fraud.optimise import Descent, tensors_of, updates_for
from duecast.models.training import Report

FRAUDS_PER_BATCH, HONEST_PER_BATCH = 32, 224
MODEL_PASSES, HEAD_PASSES = 8, 40  # over the frauds
SCORED_PER_BATCH = 128
CHECKPOINTS = 4
FULL_PACE_FRAUDS = 400  # fewer are learned from in smaller steps
FULL_HISTORY = 3  # payments
CPU = torch.device("cpu")


def in_batches(
    compute: Callable[..., Tensor], model_rows: Sequence[FraudRow], device: torch.device = CPU
) -> NDArray[np.float32]:
    """Applies a function of the model's inputs to all rows, like lengths together."""
    order = torch.tensor([len(model_row.events) for model_row in model_rows]).argsort(stable=True)
    with torch.no_grad():
        parts = [
            compute(*tensors_of([model_rows[row] for row in rows.tolist()], device)).cpu()
            for rows in order.split(SCORED_PER_BATCH)
        ]
    return torch.cat(parts)[order.argsort()].numpy()


def average_precision(examples: Examples, scores: NDArray[np.float32]) -> float:
    return float(average_precision_score(examples.is_fraud, scores, sample_weight=examples.weights))


def finetune(
    data: Labelled,
    encoder: HistoryEncoder | None,
    config: FraudConfig,
    device: torch.device,
    report: Report,
) -> FraudModel:
    """Fits a copy of `encoder`, or with None a new one, then the head alone, then calibrates."""
    training, validation = data.training, data.validation
    model = FraudModel(config, len(data.fields))
    if encoder:
        model.encoder.load_state_dict(encoder.state_dict())
    model.is_category[: len(data.fields)] = torch.tensor(data.is_category)
    _fit_amounts(model, training)
    # With few payments to read, the encoder's output would only be noise to learn by heart.
    lengths = [min(len(row.events) - 1, FULL_HISTORY) for row in training.model_rows]
    model.history_weight.fill_(np.mean(lengths) / FULL_HISTORY)
    model.to(device)
    frauds = int(training.is_fraud.sum())
    config = replace(config, learning_rate=config.learning_rate * min(frauds / FULL_PACE_FRAUDS, 1))
    trainer = _Trainer(model, data, config, report)

    trainer.run(
        "whole model",
        lambda rows: model.logits(*tensors_of([training.model_rows[row] for row in rows], device)),
        lambda: in_batches(model.logits, validation.model_rows, device),
        updates_for(frauds, FRAUDS_PER_BATCH, MODEL_PASSES, config.updates),
        odds_against=1,
    )
    # A balanced loss is nearly blind to the order among the riskiest, where the budget is spent.
    # With the encoder fixed, further updates at the true odds are cheap.
    seen, held = (_read_all(model, part.model_rows, device) for part in (training, validation))
    logits = trainer.run(
        "head",
        lambda rows: model.judge(*(each[rows] for each in seen)),
        lambda: model.judge(*held).cpu().numpy(),
        updates_for(frauds, FRAUDS_PER_BATCH, HEAD_PASSES, config.head_updates),
        odds_against=1 / np.average(training.is_fraud, weights=training.weights) - 1,
    )
    model.cpu().calibration.copy_(_calibration(validation, logits))
    return model


@dataclass
class _Trainer:
    model: FraudModel
    data: Labelled
    config: FraudConfig
    report: Report

    def run(
        self,
        stage: str,
        logits_of: Callable[[list[int]], Tensor],
        validation_logits: Callable[[], NDArray[np.float32]],
        updates: int,
        odds_against: float,
    ) -> NDArray[np.float32]:
        """Leaves the checkpoint with the best validation average precision, and gives its logits.

        Honest payments together weigh `odds_against` times as much as the frauds.
        """
        model, config, labels = self.model, self.config, torch.tensor(self.data.training.is_fraud)
        frauds, honest = labels.nonzero()[:, 0], (~labels).nonzero()[:, 0]
        named = list(model.named_parameters())
        groups: list[tuple[list[Tensor], float]] = [
            ([each for name, each in named if name.startswith("encoder.") == shared], rate)
            for shared, rate in (
                (True, config.encoder_learning_rate),
                (False, config.learning_rate),
            )
        ]
        descent, best_precision = Descent(groups, updates, config.weight_decay), -1.0

        for update in range(1, updates + 1):
            model.train()
            rows = _draw(frauds, FRAUDS_PER_BATCH) + _draw(honest, HONEST_PER_BATCH)
            logits = logits_of(rows) - math.log(odds_against)
            missed = nn.functional.softplus(-logits[:FRAUDS_PER_BATCH]).mean()
            accused = nn.functional.softplus(logits[FRAUDS_PER_BATCH:]).mean()
            descent.step((missed + odds_against * accused) / 2)
            if update * CHECKPOINTS % updates < CHECKPOINTS:
                model.eval()
                with torch.no_grad():
                    scores = validation_logits()
                precision = average_precision(self.data.validation, scores)
                self.report(
                    f"{stage}, update {update} of {updates}: "
                    f"validation average precision {precision:.3f}"
                )
                if precision > best_precision:
                    best_precision, best_scores = precision, scores
                    best_state = copy.deepcopy(model.state_dict())
        model.load_state_dict(best_state)
        return best_scores


def _read_all(model: FraudModel, model_rows: list[FraudRow], device: torch.device) -> list[Tensor]:
    with torch.no_grad():
        parts = [
            model.read(*tensors_of(model_rows[start : start + SCORED_PER_BATCH], device))
            for start in range(0, len(model_rows), SCORED_PER_BATCH)
        ]
    return [torch.cat(columns) for columns in zip(*parts, strict=True)]


def _fit_amounts(model: FraudModel, training: Examples) -> None:
    """Smooth features across the usual amounts, and steps where the risk changes abruptly."""
    amounts, weights = (
        np.array([model_row.events[0, 0] for model_row in training.model_rows]),
        training.weights,
    )
    model.encoder.scale.fit(torch.tensor(amounts))
    knots = np.quantile(amounts, AMOUNT_QUANTILES, weights=weights, method="inverted_cdf")
    model.amount_knots.copy_(torch.tensor(knots))
    stumps = DecisionTreeClassifier(
        max_leaf_nodes=AMOUNT_STEPS + 1, min_samples_leaf=20, random_state=0
    ).fit(amounts[:, None], training.is_fraud, weights)
    steps = stumps.tree_.threshold[stumps.tree_.feature == 0]
    model.amount_steps[: len(steps)] = torch.tensor(steps)


def _draw(rows: Tensor, count: int) -> list[int]:
    return rows[torch.randint(len(rows), (count,))].tolist()


def _calibration(examples: Examples, logits: NDArray[np.float32]) -> Tensor:
    """Platt scaling. The slope is positive, so ranks stay, and near 1 unless the data insist."""
    labels, weights = torch.tensor(examples.is_fraud).double(), torch.tensor(examples.weights)
    base_rate = (labels @ weights / weights.sum()).logit()
    free = torch.tensor([0.0, base_rate], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([free], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scaled = torch.tensor(logits).double() * free[0].exp() + free[1]
        value = nn.functional.binary_cross_entropy_with_logits(
            scaled, labels, weights, reduction="sum"
        )
        value = value + 2 * free[0] ** 2
        value.backward()
        return value

    optimizer.step(loss)
    return torch.stack([free[0].exp(), free[1]]).detach()
