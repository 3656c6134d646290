"""The optimisation: a prior, a trial on the older rows for how long to train, then all rows."""

import copy
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from duecast.core.tokens import Candidate, DelayOutput
from duecast.errors import DuecastError
from duecast.models.delay.config import ModelConfig
from duecast.models.delay.examples import Examples
from duecast.models.delay.heads import SPAN_ENDS, DistributionHead, Labels
from duecast.models.delay.network import DelayModel
from duecast.models.delay.prior import prior_examples
from duecast.models.training import Report

HELD_OUT_SHARE = 0.15
FEWEST_HELD_OUT = 30
PATIENCE = 2
WORTHWHILE_GAIN = 0.002  # of the validation loss; smaller gains mostly fit individual users
FEWEST_EPOCHS = 4
PRIOR_EPOCHS = 5
PRIOR_UNTIL_TIMES = 19  # a book with this many times its weight does as well without it
MOST_ROWS_SEEN = 2_000_000  # in each of the two runs, which bounds the time on large ledgers

BATCH_ROWS = 256
FEWEST_STEPS, MOST_STEPS = 32, 1000  # in an epoch; the batch size gives way
SORTED_BATCHES = 8  # rows are sorted by length within this many batches, to pad less
CALIBRATION_ROWS = 8000
WARM_UP_STEPS = 20
AVERAGED_EPOCHS = 2
HIDDEN_DATE_SHARE = 0.15


class Fitted(NamedTuple):
    model: DelayModel
    epochs: int
    validation: dict[str, float]
    own_weight: float  # of the book beside the prior, from 0 to 1


def fit(examples: Examples, config: ModelConfig, report: Report) -> Fitted:
    rows, prior = _telling_rows(examples, config), None
    if len(rows) < PRIOR_UNTIL_TIMES * config.prior_transactions:
        report("Learning a prior from simulated payers")
        prior = _fit_prior(examples, config)
    elif not examples.labels.closed.any():
        raise DuecastError("no transaction was settled, so this variant has nothing to learn from")
    if prior and not len(rows):
        return Fitted(prior, 0, {}, 0.0)

    # The fewer rows there are, the less far they may move the model from the prior.
    own_weight = len(rows) / (len(rows) + config.prior_transactions) if prior else 1.0
    config = replace(config, learning_rate=config.learning_rate * own_weight)

    def learner_of(some: Tensor) -> _Learner:
        if prior is None:
            model = _new_model(config, examples.labels.of(some), _samples(examples, some))
        else:
            model = copy.deepcopy(prior).train().requires_grad_(True)
            assert isinstance(model.head, DistributionHead)
            model.head.move_to(examples.labels.of(some))
        return _Learner(model, examples, some, config)

    limit = min(config.max_epochs, max(MOST_ROWS_SEEN // len(rows), 1))
    held = int(len(rows) * HELD_OUT_SHARE)
    epochs, figures = 0, dict[str, float]()
    if held >= FEWEST_HELD_OUT:
        epochs, figures = _stop_early(learner_of(rows[:-held]), rows[-held:], limit, report)
    # The trial's average trails its weights, so the weights were at their best that much sooner.
    epochs = min(max(epochs - AVERAGED_EPOCHS, FEWEST_EPOCHS), limit)

    learner = learner_of(rows)
    for epoch in range(1, epochs + 1):
        loss = learner.run_epoch(last_epoch=epochs)
        report(f"All the data, epoch {epoch} of {epochs}: loss {loss:.4f}")
    return Fitted(learner.average, epochs, figures, own_weight)


def _telling_rows(examples: Examples, config: ModelConfig) -> Tensor:
    """Those of which the model's loss can say anything yet, oldest first."""
    rows, telling = examples.created.argsort(stable=True), examples.labels.closed
    if config.target == "distribution":
        telling = telling | (examples.labels.horizon > SPAN_ENDS[0])
    return rows[telling[rows]]


def _fit_prior(own: Examples, config: ModelConfig) -> DelayModel:
    device, epochs = own.tokens.device, min(PRIOR_EPOCHS, config.max_epochs)
    simulated = prior_examples(own).to(device)
    rows = _telling_rows(simulated, config)
    samples = _samples(simulated, rows) + _samples(own, torch.arange(len(own), device=device))
    model = _new_model(config, simulated.labels.of(rows), samples)
    learner = _Learner(model, simulated, rows, config)
    for _ in range(epochs):
        learner.run_epoch(last_epoch=epochs)
    return learner.average


def _samples(examples: Examples, rows: Tensor) -> list[tuple[Tensor, ...]]:
    """Some of the rows, with their due dates and without."""
    (*history, candidates), _ = examples.batch(rows[:: len(rows) // CALIBRATION_ROWS + 1])
    return [(*history, candidates), (*history, _hide_dates(candidates, share=1))]


def _new_model(
    config: ModelConfig, labels: Labels, samples: list[tuple[Tensor, ...]]
) -> DelayModel:
    model = DelayModel(config).to(labels.delay.device)
    model.calibrate(samples)
    model.head.calibrate(labels)
    return model


def _stop_early(
    trial: _Learner, held_out: Tensor, limit: int, report: Report
) -> tuple[int, dict[str, float]]:
    best_epoch, best = 0, dict[str, float]()
    for epoch in range(1, limit + 1):
        trial.run_epoch()
        figures = _validate(trial.average, trial.examples, held_out)
        report(f"Trial run, epoch {epoch}: validation loss {figures['loss']:.4f}")
        if not best or figures["loss"] < best["loss"] * (1 - WORTHWHILE_GAIN):
            best_epoch, best = epoch, figures
        elif epoch - best_epoch >= PATIENCE:
            break
    return best_epoch, best


@torch.no_grad()
def _validate(model: DelayModel, examples: Examples, rows: Tensor) -> dict[str, float]:
    losses, errors = [], []
    for batch in rows.split(1024):
        inputs, labels = examples.batch(batch)
        states = model.states(*inputs)[:, 0]
        losses.append(model.head.loss(states, labels))
        mean_log = model.head(states)[:, DelayOutput.MEAN_LOG]
        errors.append((mean_log - labels.delay.clamp(min=0).log1p())[labels.closed])
    figures = {"transactions": float(len(rows)), "loss": float(torch.cat(losses).mean())}
    if len(error := torch.cat(errors)):
        figures["log_rmse_of_closed"] = float(error.square().mean().sqrt())
    return figures


class _Learner:
    """A model in training, and the running average of its weights, which is what is served."""

    def __init__(
        self, model: DelayModel, examples: Examples, rows: Tensor, config: ModelConfig
    ) -> None:
        self.examples, self.rows, self.config, self.step = examples, rows, config, 0
        self.steps = min(max(len(rows) // BATCH_ROWS, FEWEST_STEPS), MOST_STEPS, len(rows))
        self.model = model
        self.average = copy.deepcopy(self.model).eval().requires_grad_(False)

        matrices, others = list[Tensor](), list[Tensor]()
        for name, parameter in self.model.named_parameters():
            (matrices if "weight" in name else others).append(parameter)
        groups: list[dict[str, object]] = [
            {"params": matrices},
            {"params": others, "weight_decay": 0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, betas=(0.9, 0.99), weight_decay=config.weight_decay, fused=True
        )

    def run_epoch(self, last_epoch: int | None = None) -> float:
        """With a `last_epoch`, the learning rate falls to zero over the second half of the run."""
        weights, averaged = (list[Tensor](m.parameters()) for m in (self.model, self.average))
        total = torch.zeros((), device=self.rows.device)
        for batch in self._batches():
            left = 1 - self.step / (last_epoch * self.steps) if last_epoch else 1
            self.step += 1
            rate = self.config.learning_rate * min(self.step / WARM_UP_STEPS, 1) * min(2 * left, 1)
            for group in self.optimizer.param_groups:
                group["lr"] = rate

            (tokens, lengths, context, candidates), labels = self.examples.batch(batch)
            candidates = _hide_dates(candidates, HIDDEN_DATE_SHARE)
            states = self.model.states(tokens, lengths, context, candidates)
            loss = self.model.head.loss(states[:, 0], labels).mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            with torch.no_grad():
                total += loss
                share = max(1 / (AVERAGED_EPOCHS * self.steps), 4 / (self.step + 3))
                torch._foreach_lerp_(averaged, weights, share)
        return float(total) / self.steps

    def _batches(self) -> list[Tensor]:
        shuffled, lengths = self.rows[torch.randperm(len(self.rows))], self.examples.lengths[:, 0]
        if len(shuffled) >= BATCH_ROWS * FEWEST_STEPS:
            groups = shuffled.tensor_split(self.steps // SORTED_BATCHES)
            shuffled = torch.cat([group[lengths[group].argsort(stable=True)] for group in groups])
        batches = shuffled.tensor_split(self.steps)
        return [batches[index] for index in torch.randperm(self.steps).tolist()]


def _hide_dates(candidates: Tensor, share: float) -> Tensor:
    """The curve's candidates have no due date, so the model must learn to do without one."""
    hidden = candidates.clone()
    hidden[:, 0, Candidate.DUE_DAY] *= torch.rand(len(hidden), device=hidden.device) >= share
    return hidden
