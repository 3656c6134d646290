"""Raw columns become features. Always float32: half precision cannot tell two days apart.

Shapes: B views, L tokens, C candidates. Features come first, as in (F, B, L), because arithmetic
on whole contiguous columns is several times faster than on interleaved ones.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Features(NamedTuple):
    history: Tensor  # (F, B, L)
    context: Tensor  # (F, B, 1)
    candidates: Tensor  # (F, B, C)
    visible: Tensor  # (B, L), false for padding
    history_places: Tensor  # (P, B, L): utilization, position, then any further coordinates
    candidate_places: Tensor  # (P, B, C)


def signed_log(x: Tensor) -> Tensor:
    return (x.abs() + 1).log().copysign(x)


class PaperFeatures(nn.Module):
    """Eq. 1: utilization, delay and position of settled transactions."""

    sizes = (3, 1, 1)
    places = 2

    def forward(
        self, tokens: Tensor, lengths: Tensor, context: Tensor, candidates: Tensor
    ) -> Features:
        index = torch.arange(tokens.size(1), device=tokens.device)
        visible = (index < lengths) & (tokens[:, :, 4] > 0)
        settled_count = context[:, 1:2]
        position = settled_count - visible.sum(1, keepdim=True) + index
        utilization, delay, asked = tokens[:, :, 0], tokens[:, :, 5], candidates[:, :, 0]
        return Features(
            torch.stack([utilization, delay.clamp(min=0).log1p(), signed_log(position)]),
            settled_count.log1p()[None],
            asked[None],
            visible,
            torch.stack([utilization, position]),
            torch.stack([asked, settled_count.expand_as(asked)]),
        )


class FullFeatures(nn.Module):
    """Adds open debts, early payment, amounts, terms, elapsed time and the due date."""

    sizes = (11, 11, 12)
    places = 4

    def forward(
        self, tokens: Tensor, lengths: Tensor, context: Tensor, candidates: Tensor
    ) -> Features:
        utilization, amount, created, due_day, settled, delay = (
            tokens.permute(2, 0, 1).contiguous().unbind(0)
        )
        asked, asked_amount, asked_terms, asked_day = (
            candidates.permute(2, 0, 1).contiguous().unbind(0)
        )
        now = context[:, :1]
        index = torch.arange(tokens.size(1), device=tokens.device, dtype=torch.float32)
        visible = index < lengths
        is_settled = settled.sign()
        is_open = 1 - is_settled
        position = (index - (is_settled * visible).sum(1, keepdim=True)).clamp(max=0)
        past_due = (now.floor() - due_day) * is_open
        sizes = [
            amount,
            due_day - created.floor(),
            delay,
            -delay,
            past_due,
            -past_due,
            (now - settled) * is_settled,
            now - created,
        ]
        logs = (torch.stack(sizes).clamp(min=0) + 1).log()
        history = torch.cat([logs, torch.stack([utilization, is_open, delay.clamp(-30, 30)])])

        log_amount, log_terms = (asked_amount + 1).log(), (asked_terms + 1).log()
        usual = (logs[:2] * visible).sum(2, keepdim=True) / lengths.clamp(min=1)
        unusual = (torch.stack([log_amount, log_terms]) - usual) * lengths.sign()
        weekdays = torch.arange(7, device=tokens.device)[:, None, None]
        weekday = (asked_day % 7 == weekdays) * asked_day.sign()
        return Features(
            history,
            signed_log(context[:, 1:].t())[:, :, None],
            torch.cat([torch.stack([asked, log_amount, log_terms]), unusual, weekday]),
            visible,
            torch.stack([utilization, position, logs[0], logs[1]]),
            torch.stack([asked, torch.zeros_like(asked), log_amount, log_terms]),
        )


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
