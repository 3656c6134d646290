"""Fits a copy of the encoder and a risk head to one business's labels."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

from duecast.fraud.config import FraudConfig
from duecast.fraud.encoder import HistoryEncoder
from duecast.fraud.examples import Examples, Labelled, Report
from duecast.fraud.network import FraudModel
from duecast.fraud.optimise import Descent, tensors_of, updates_for
from duecast.fraud.view import FraudView

FRAUDS_PER_BATCH, HONEST_PER_BATCH = 32, 224
CHECKPOINTS = 6
CPU = torch.device("cpu")


def in_batches(
    compute: Callable[..., Tensor], views: Sequence[FraudView], device: torch.device = CPU
) -> NDArray[np.float32]:
    """Applies a function of the model's inputs to all views, like lengths together."""
    order = torch.tensor([len(view.events) for view in views]).argsort(stable=True)
    with torch.no_grad():
        parts = [
            compute(*tensors_of([views[row] for row in rows.tolist()], device)).cpu()
            for rows in order.split(128)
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
    """The checkpoint with the best validation average precision, calibrated. None: from scratch."""
    training, validation = data.training, data.validation
    model = FraudModel(config, len(data.fields))
    if encoder:
        model.encoder.load_state_dict(encoder.state_dict())
    model.is_category[: len(data.fields)] = torch.tensor(data.is_category)
    drawn = torch.multinomial(torch.tensor(training.weights), 100_000, replacement=True)
    model.fit_amounts(torch.tensor([view.events[0, 0] for view in training.views])[drawn])
    model.to(device)

    frauds, honest = (training.where(training.is_fraud == kind).views for kind in (True, False))
    shared: list[Tensor] = list(model.encoder.parameters())
    own: list[Tensor] = [each for each in model.parameters() if all(each is not s for s in shared)]
    updates = updates_for(len(training.views), FRAUDS_PER_BATCH + HONEST_PER_BATCH, config.updates)
    groups = [(shared, config.encoder_learning_rate), (own, config.learning_rate)]
    descent = Descent(groups, updates, config.weight_decay)

    best, best_precision = model, -1.0
    for update in range(1, updates + 1):
        batch = _draw(frauds, FRAUDS_PER_BATCH) + _draw(honest, HONEST_PER_BATCH)
        logits = model.train().logits(*tensors_of(batch, device))
        missed = nn.functional.softplus(-logits[:FRAUDS_PER_BATCH]).mean()
        accused = nn.functional.softplus(logits[FRAUDS_PER_BATCH:]).mean()
        descent.step((missed + accused) / 2)
        if update * CHECKPOINTS % updates < CHECKPOINTS:
            scores = in_batches(model.eval().logits, validation.views, device)
            precision = average_precision(validation, scores)
            report(f"update {update} of {updates}: validation average precision {precision:.3f}")
            if precision > best_precision:
                best, best_precision, best_scores = copy.deepcopy(model), precision, scores
    best.cpu().calibration.copy_(_calibration(validation, best_scores))
    return best


def _draw(views: list[FraudView], count: int) -> list[FraudView]:
    return [views[row] for row in torch.randint(len(views), (count,)).tolist()]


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
