"""Raw columns become features. Always float32: half precision cannot tell two days apart.

Shapes: B rows, L tokens, C candidates. Features come first, as in (F, B, L), because arithmetic
on whole contiguous columns is several times faster than on interleaved ones.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

CALENDAR_CYCLE_DAYS = 7 * 1461  # dates and weekdays repeat every 28 years until 2100


class TokenColumns(NamedTuple):
    """`core.tokens.Token` for TorchScript, which knows no enums as indexes. Each is (B, L)."""

    utilization: Tensor
    amount: Tensor
    created: Tensor
    due_day: Tensor
    settled: Tensor
    delay: Tensor


class CandidateColumns(NamedTuple):
    """`core.tokens.Candidate`. Each is (B, C)."""

    utilization: Tensor
    amount: Tensor
    terms: Tensor
    due_day: Tensor


class Features(NamedTuple):
    history: Tensor  # (F, B, L)
    context: Tensor  # (F, B, 1)
    candidates: Tensor  # (F, B, C)
    visible: Tensor  # (B, L), false for padding
    history_places: Tensor  # (P, B, L): utilization, position, then any further coordinates
    candidate_places: Tensor  # (P, B, C)


class PaperFeatures(nn.Module):
    """Eq. 1: utilization, delay and position of settled transactions."""

    sizes = (3, 1, 1)
    places = 2

    def forward(
        self, tokens: Tensor, lengths: Tensor, context: Tensor, candidates: Tensor
    ) -> Features:
        token, asked = _token_columns(tokens), _candidate_columns(candidates).utilization
        utilization, delay = token.utilization, token.delay
        _, settled_count = context.split(1, 1)
        index = torch.arange(tokens.size(1), device=tokens.device)
        visible = (index < lengths) & (token.settled > 0)
        position = settled_count - visible.sum(1, keepdim=True) + index
        return Features(
            torch.stack([utilization, delay.clamp(min=0).log1p(), position.log1p()]),
            settled_count.log1p()[None],
            asked[None],
            visible,
            torch.stack([utilization, position - settled_count]),
            torch.stack([asked, torch.zeros_like(asked)]),
        )


class FullFeatures(nn.Module):
    """Adds open debts, early payment, amounts, terms, elapsed time and the due date."""

    sizes = (13, 2, 15)
    places = 4
    dates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("dates", _date_features(), persistent=False)

    def forward(
        self, tokens: Tensor, lengths: Tensor, context: Tensor, candidates: Tensor
    ) -> Features:
        utilization, amount, created, due_day, settled, delay = _token_columns(tokens)
        asked, asked_amount, asked_terms, asked_day = _candidate_columns(candidates)
        now, settled_count = context.split(1, 1)
        index = torch.arange(tokens.size(1), device=tokens.device, dtype=torch.float32)
        visible = index < lengths
        is_settled = settled.sign()
        is_open = 1 - is_settled
        in_window = (is_settled * visible).sum(1, keepdim=True)
        position = (index - in_window).clamp(max=0)  # open debts are as recent as the candidate

        past_due, days = (now.floor() - due_day) * is_open, delay.clamp(-30, 30)
        terms, since_settled = due_day - created.floor(), (now - settled) * is_settled
        sizes = [amount, terms, delay, -delay, past_due, -past_due, since_settled, now - created]
        logs = torch.stack(sizes).clamp_(min=0).add_(1).log_()
        plain = torch.stack([utilization, is_open, days, delay.clamp(0, 1), delay.clamp(3, 6)])
        usual_days = (days * visible).sum(1, keepdim=True) / (in_window + 0.5)

        asked_logs = (torch.stack([asked_amount, asked_terms]) + 1).log()
        amount_and_terms = logs[:2]
        usual_logs = (amount_and_terms * visible).sum(2, keepdim=True) / lengths.clamp(min=1)
        unusual = (asked_logs - usual_logs) * lengths.sign()
        date = functional.embedding(asked_day.long() % self.dates.size(0), self.dates)
        date = date.permute(2, 0, 1) * asked_day.sign()
        return Features(
            torch.cat([logs, plain]),
            torch.stack([settled_count.log1p(), usual_days]),
            torch.cat([date, asked[None], asked_logs, unusual]),
            visible,
            torch.cat([torch.stack([utilization, position]), amount_and_terms]),
            torch.cat([torch.stack([asked, torch.zeros_like(asked)]), asked_logs]),
        )


def _token_columns(tokens: Tensor) -> TokenColumns:
    utilization, amount, created, due_day, settled, delay = _columns(tokens)
    return TokenColumns(utilization, amount, created, due_day, settled, delay)


def _candidate_columns(candidates: Tensor) -> CandidateColumns:
    utilization, amount, terms, due_day = _columns(candidates)
    return CandidateColumns(utilization, amount, terms, due_day)


def _columns(rows: Tensor) -> list[Tensor]:
    return list(rows.permute(2, 0, 1).contiguous().unbind(0))


def _date_features() -> Tensor:
    """By day number: the weekday, the place in the month, and 1 for "the date is known"."""
    days = np.arange(CALENDAR_CYCLE_DAYS)
    dates = days.astype("datetime64[D]")
    angle = (dates - dates.astype("datetime64[M]")).astype(float) * (2 * np.pi / 31)
    # Kept small, so that a date counts for little until the data shows that it matters.
    calendar = np.column_stack([np.eye(7)[days % 7], np.sin(angle), np.cos(angle)]) / 4
    return torch.tensor(np.column_stack([calendar, np.ones(len(days))]), dtype=torch.float32)


class Embedding(nn.Module):
    """Holds each feature to the range seen in training, standardises it and projects it."""

    low: Tensor
    high: Tensor
    scale: Tensor
    shift: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        for name, value in (("low", -50.0), ("high", 50.0), ("scale", 1.0), ("shift", 0.0)):
            self.register_buffer(name, torch.full((features, 1), value))
        self.project = nn.Linear(features, width)

    def calibrate(self, sample: Tensor) -> None:
        """`sample` is (features, rows)."""
        if sample.size(1):
            spread, mean = torch.std_mean(sample, 1, correction=0, keepdim=True)
            self.low, self.high = sample.aminmax(dim=1, keepdim=True)
            self.scale = 1 / spread.clamp(min=0.25)
            self.shift = -mean * self.scale

    def forward(self, features: Tensor) -> Tensor:
        """(F, B, N) to (B, N, width)."""
        held = features.flatten(1).clamp(self.low, self.high)
        standard = torch.addcmul(self.shift, held, self.scale).to(self.project.weight.dtype)
        embedded: Tensor = self.project(standard.t())
        return embedded.view(features.size(1), features.size(2), -1)
