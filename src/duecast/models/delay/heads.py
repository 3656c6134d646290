"""From a candidate's final state to `DelayOutput`, and the loss that trains it."""

from math import log1p
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from duecast.core.debt import MAX_DELAY_DAYS
from duecast.models.delay.config import ModelConfig

# The last day of each span of delay. After them comes one more outcome: MAX_DELAY_DAYS.
# Early payment counts as no delay, but how early a user pays says much about them.
SPAN_ENDS = (-15, -8, -4, -1, 0, 1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, MAX_DELAY_DAYS - 1)
LATE_DAYS = (5, 30)

EARLY_SPAN_WEIGHT = 0.2
SQUARED_ERROR_WEIGHT = 0.5
PERIODS = 60
LEVEL_HALF_LIFE = 0.3  # as a share of the time that the ledger covers
LEVEL_PACE = 3.0


class Labels(NamedTuple):
    delay: Tensor  # negative when early; for a debt still open, "at least this"
    closed: Tensor
    horizon: Tensor  # a delay below this would have been seen by the end of the data
    age: Tensor  # from 0 at the end of the data to 1 at its start

    def of(self, rows: Tensor) -> Labels:
        return Labels(*(column[rows] for column in self))


class DistributionHead(nn.Module):
    """The chance of payment in each span of days, given none before it (a discrete hazard).

    A whole book pays better in some months than in others. Each period of the training data gets
    its own level, so that this is not blamed on users, and forecasts use the recent levels.
    """

    ends: Tensor
    log_ends: Tensor
    readout: Tensor
    running_sum: Tensor
    sides: Tensor
    recency: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.base = nn.Parameter(torch.zeros(len(SPAN_ENDS)))
        self.all_spans = nn.Linear(config.width, 1, bias=False)
        self.each_span = nn.Linear(config.width, len(SPAN_ENDS), bias=False)
        nn.init.zeros_(self.each_span.weight)
        self.levels = nn.Parameter(torch.zeros(PERIODS, 2))  # before the due day, and from it on
        self.register_buffer("recency", torch.zeros(PERIODS))
        self.on_time = SPAN_ENDS.index(0)
        ends = torch.tensor(SPAN_ENDS[self.on_time :])
        # Within a span, days are equally likely on a log scale.
        days = torch.arange(1.0, MAX_DELAY_DAYS + 1)
        shares = functional.one_hot(torch.bucketize(days, ends) - 1) / (days[:, None] + 1)
        means = (shares / shares.sum(0)).t() @ torch.stack([days, days.log1p()], 1)
        # A mean is the sum, over spans, of the chance to outlast one times the step to the next.
        steps = means.diff(dim=0, prepend=torch.zeros(1, 2))
        readout = torch.cat([steps, ends[:, None] == torch.tensor(LATE_DAYS)], 1)
        early = torch.tensor(SPAN_ENDS) < 0
        for name, value in (
            ("ends", torch.tensor(SPAN_ENDS).float()),
            ("sides", torch.stack([early, ~early]) * LEVEL_PACE),
            ("log_ends", ends.log1p()),
            ("readout", readout),
            ("running_sum", torch.ones(len(SPAN_ENDS), len(SPAN_ENDS)).triu()),
        ):
            self.register_buffer(name, value, persistent=False)

    def forward(self, state: Tensor) -> Tensor:
        outlasts = self._outlasts(self._logits(state, self.recency))
        mean_days, mean_log, late_5, late_30 = (outlasts @ self.readout).unbind(-1)
        # The median is the part of each span, on a log scale, that is outlasted half the time.
        before, after = outlasts[..., :-1], outlasts[..., 1:]
        passed = ((before - 0.5) / (before - after + 1e-9)).clamp(0, 1)
        median = (passed @ self.log_ends.diff()).expm1() + (outlasts[..., -1] > 0.5)
        return torch.stack([mean_days, mean_log, (median - 1e-3).ceil().abs(), late_5, late_30], -1)

    def hazards(self, state: Tensor) -> Tensor:
        return self._logits(state, self.recency).sigmoid()

    def calibrate(self, labels: Labels) -> None:
        """Start from the book's own hazards. Where it shows nothing, they are one half."""
        at_risk, paid = self._spans(labels)
        self.base.data = ((paid.sum(0) + 0.5) / (at_risk.sum(0) - paid.sum(0) + 0.5)).log()
        self.recency = _recency(labels)

    def move_to(self, labels: Labels) -> None:
        """Keep the hazards as they stand, for another book with periods of its own."""
        self.base.data += self.recency @ self.levels.data @ self.sides
        self.levels.data.zero_()
        self.recency = _recency(labels)

    def loss(self, state: Tensor, labels: Labels) -> Tensor:
        """The likelihood, plus squared errors in log space over the days that could be seen."""
        at_risk, paid = self._spans(labels)
        logits = self._logits(state, _periods(labels) if self.training else self.recency)
        weights = at_risk * torch.where(self.ends < 0, EARLY_SPAN_WEIGHT, 1)
        surprise = functional.binary_cross_entropy_with_logits(
            logits, paid, weights, reduction="none"
        )
        outlasted, seen = at_risk - paid, self.ends < labels.horizon[:, None]
        errors = (self._outlasts(logits) - outlasted[:, self.on_time :]) * seen[:, self.on_time :]
        log_steps = self.readout[:, 1]
        of_mean, of_distribution = (errors @ log_steps).square(), errors.square() @ log_steps
        return surprise.sum(1) + SQUARED_ERROR_WEIGHT * of_mean + of_distribution

    def _logits(self, state: Tensor, periods: Tensor) -> Tensor:
        logits = functional.linear(state, self.each_span.weight + self.all_spans.weight)
        return logits.float() + (self.base + periods @ self.levels @ self.sides)

    def _outlasts(self, logits: Tensor) -> Tensor:
        """The chance of a delay beyond each span's end, from the due day on."""
        return (functional.logsigmoid(-logits) @ self.running_sum[:, self.on_time :]).exp()

    def _spans(self, labels: Labels) -> tuple[Tensor, Tensor]:
        """The spans that each debt entered unpaid, and the one in which it was paid.

        A span that the data ends in counts for nobody: only its quick payers would be seen.
        """
        outlasted = labels.delay[:, None] > self.ends
        entered = functional.pad(outlasted[:, :-1], (1, 0), value=1.0)
        at_risk = entered & (self.ends < labels.horizon[:, None])
        return at_risk.float(), (at_risk & ~outlasted).float()


def _recency(labels: Labels) -> Tensor:
    """Each period's part in the level of a forecast."""
    weights = 0.5 ** (labels.age / LEVEL_HALF_LIFE) * (labels.horizon > LATE_DAYS[0])
    return functional.normalize(weights @ _periods(labels), p=1, dim=0)


def _periods(labels: Labels) -> Tensor:
    return functional.one_hot((labels.age * PERIODS).long().clamp(0, PERIODS - 1), PERIODS).float()


class PointHead(nn.Module):
    """The paper's head: one number, fitted by squared error on Eq. 8 or on plain days."""

    late_days: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.in_logs, self.cap = config.target == "log_days", float(MAX_DELAY_DAYS)
        self.estimate = nn.Linear(config.width, 1)
        # The paper gives no probabilities. These are logistic curves over its estimate.
        self.slope = nn.Parameter(torch.full((2,), 1.5))
        self.midpoint = nn.Parameter(torch.tensor([log1p(days) for days in LATE_DAYS]))
        self.register_buffer("late_days", torch.tensor(LATE_DAYS), persistent=False)

    def forward(self, state: Tensor) -> Tensor:
        days = self._days(self._estimate(state))
        return torch.cat([days, days.log1p(), days, self._late_logits(days).sigmoid()], -1)

    def calibrate(self, labels: Labels) -> None:
        self.estimate.bias.data = self._target(labels)[labels.closed].mean(0)

    def loss(self, state: Tensor, labels: Labels) -> Tensor:
        estimate = self._estimate(state)
        surprise = functional.binary_cross_entropy_with_logits(
            self._late_logits(self._days(estimate.detach())),
            (labels.delay[:, None] > self.late_days).float(),
            reduction="none",
        )
        return ((estimate - self._target(labels)).square() + surprise).mean(1) * labels.closed

    def _estimate(self, state: Tensor) -> Tensor:
        estimate: Tensor = self.estimate(state)
        return estimate.float()

    def _target(self, labels: Labels) -> Tensor:
        days = labels.delay.clamp(0, self.cap)[:, None]
        return days.log1p() if self.in_logs else days / 10

    def _days(self, estimate: Tensor) -> Tensor:
        return (estimate.expm1() if self.in_logs else estimate * 10).clamp(0, self.cap)

    def _late_logits(self, days: Tensor) -> Tensor:
        return self.slope * (days.log1p() - self.midpoint)
