"""The fraud model: the history encoder and a risk head that also sees the payment and reports."""

import torch
from torch import Tensor, nn

from duecast.models.fraud.config import FraudConfig
from duecast.models.fraud.encoder import HashProjection, HistoryEncoder, log_age
from duecast.models.fraud.reports import COUNT_DAYS, LISTED_REPORTS, REPORT_COLUMNS

AMOUNT_QUANTILES = (0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.985, 0.993, 0.996, 0.998, 0.999, 1)
AGE_KNOTS_DAYS = (0, 1, 3, 7, 11, 15, 19, 23, 27, 35, 45, 60)
AMOUNT_STEPS = 4
REPORT_WIDTH = 16


def ramps(values: Tensor, knots: Tensor) -> Tensor:
    """One column for each span between knots, rising from 0 to 1 across it."""
    return ((values.unsqueeze(-1) - knots[:-1]) / knots.diff().clamp(min=1e-3)).clamp(0, 1)


def payment_against_history(events: Tensor, codes: Tensor, lengths: Tensor) -> Tensor:
    """[B, 17 + 3 F]: the user's pace, and how usual the payment's amount and attributes are."""
    position = torch.arange(events.size(1), device=events.device)
    earlier = ((position > 0) & (position <= lengths)).float()
    amounts, ages = events[:, :, 0], events[:, :, 1]
    spans = torch.tensor([1 / 24, 1.0, 7.0, 30.0, 1e9], device=events.device)
    within = (ages[:, None] <= spans[:, None]) * earlier[:, None]  # [B, spans, L]
    counts, amount = within.sum(-1), amounts[:, :1]
    means = (within @ amounts[:, :, None])[:, :, 0] / counts.clamp(min=1)
    ratios = (amount.log1p() - means.log1p()).clamp(-3, 3) * (counts > 0)
    excess = (ratios[:, -2:].exp() - 1).clamp(0, 5)
    usual = means[:, -1:] + 1
    peaks = ((within[:, 1:] * amounts[:, None]).amax(-1) / usual).clamp(max=10) / 3
    since_last = log_age((ages + (1 - earlier) * 1000).amin(1, keepdim=True))

    same = (codes == codes[:, :1]).float()
    uses, recent_uses = (within[:, -1:] @ same)[:, 0], (within[:, 1:2] @ same)[:, 0]
    others = counts[:, 1:2] - recent_uses
    attributes = [(uses > 0).float(), others.log1p() / 2, (codes[:, 0] == 0).float()]
    return torch.cat([counts.log1p() / 2, ratios, excess, peaks, since_last] + attributes, -1)  # noqa: RUF005


class ReportReader(nn.Module):
    """Pools the reports that name the user, and those that share each attribute."""

    age_knots: Tensor

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.counts, self.listed = len(COUNT_DAYS), LISTED_REPORTS
        self.register_buffer("age_knots", torch.tensor(AGE_KNOTS_DAYS).float(), persistent=False)
        columns = len(AGE_KNOTS_DAYS) + len(AMOUNT_QUANTILES) - 2 + len(REPORT_COLUMNS)
        self.weight = nn.Parameter(torch.randn(slots, columns, REPORT_WIDTH) * 0.2)
        self.width = slots * (self.counts + 2 * REPORT_WIDTH)

    def forward(self, reports: Tensor, amount_knots: Tensor) -> Tensor:
        listed = reports[:, :, self.counts :].unflatten(-1, (self.listed, -1))
        present, ages, amounts, same_user = listed.unbind(-1)  # [B, slots, listed]
        known = (amounts > 0).float()
        if self.training:  # a report need not give its amount
            known = known * (torch.rand_like(known[:, :1, :1]) > 0.1)
        flags = torch.stack([present, known, same_user, ages / 30], -1)
        sizes = (ramps(amounts, amount_knots) - 0.5) * known.unsqueeze(-1)
        each = torch.cat([flags, ramps(ages, self.age_knots) - 0.5, sizes], -1) @ self.weight
        each = each.relu() * present.unsqueeze(-1)
        pooled = [reports[:, :, : self.counts].log1p(), each.sum(2).log1p(), each.amax(2)]
        return torch.cat(pooled, -1).flatten(1)


class FraudModel(nn.Module):
    amount_knots: Tensor
    amount_steps: Tensor
    calibration: Tensor
    is_category: Tensor
    history_weight: Tensor

    def __init__(self, config: FraudConfig, fields: int) -> None:
        super().__init__()
        self.use_reports, self.history_dropout = config.use_reports, config.history_dropout
        self.encoder = HistoryEncoder(config.encoder)
        self.categories = HashProjection(256, config.head_width)
        self.reports = ReportReader(1 + fields)
        self.register_buffer("amount_knots", torch.zeros(len(AMOUNT_QUANTILES)))
        self.register_buffer("amount_steps", torch.zeros(AMOUNT_STEPS))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))  # slope and intercept
        self.register_buffer("is_category", torch.zeros(max(fields, 1), dtype=torch.int32))
        self.register_buffer("history_weight", torch.ones(()))
        payment = len(AMOUNT_QUANTILES) + AMOUNT_STEPS + 17 + 3 * max(fields, 1)
        width = config.head_width
        self.mix = nn.Linear(config.encoder.width + payment + self.reports.width, width)
        self.head = nn.Sequential(
            nn.GELU(), nn.Dropout(config.dropout), nn.Linear(width, width), nn.GELU(),
            nn.Linear(width, 1),
        )  # fmt: skip

    def read(self, events: Tensor, codes: Tensor, lengths: Tensor, reports: Tensor) -> list[Tensor]:
        """The arguments of `judge`. They are small, and fixed once the encoder is."""
        amount = events[:, 0, :1]
        payment = [
            self.encoder.scale(amount),
            ramps(amount[:, 0], self.amount_knots) * 2 - 1,
            (amount > self.amount_steps).float() * 2,
            payment_against_history(events, codes, lengths),
        ]
        history = self.encoder(events, codes, lengths) * self.history_weight
        categories = codes[:, 0] * self.is_category
        return [history, torch.cat(payment, -1), categories, reports * float(self.use_reports)]

    def judge(
        self, history: Tensor, payment: Tensor, categories: Tensor, reports: Tensor
    ) -> Tensor:
        """[B] logits, as if both classes were equally common."""
        if self.training:  # else a history serves as a name by which to recall its label
            history = history * (torch.rand_like(history[:, :1]) >= self.history_dropout)
        features = torch.cat([history, payment, self.reports(reports, self.amount_knots)], -1)
        logits: Tensor = self.head(self.mix(features) + self.categories(categories))
        return logits[:, 0]

    def logits(self, events: Tensor, codes: Tensor, lengths: Tensor, reports: Tensor) -> Tensor:
        history, payment, categories, reports = self.read(events, codes, lengths, reports)
        return self.judge(history, payment, categories, reports)

    def forward(self, events: Tensor, codes: Tensor, lengths: Tensor, reports: Tensor) -> Tensor:
        """[B, 1]: the probability that each payment will be reported as fraud."""
        logits = self.logits(events, codes, lengths, reports)
        return (logits * self.calibration[0] + self.calibration[1]).sigmoid()[:, None]
