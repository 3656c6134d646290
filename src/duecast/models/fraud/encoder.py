"""The history encoder: a transformer in which only the CLS token attends.

Its cost is linear in the history's length. Shapes: B payments, L events, F fields, W width.
"""

import torch
from torch import Tensor, nn

from duecast.models.fraud.config import EncoderConfig


def log_age(days: Tensor) -> Tensor:
    """About -1 at once, 0 after three hours and 1 after three weeks."""
    return (days * 1440).log1p() / 5 - 1


class AmountScale(nn.Module):
    """Log amounts in units of the business's own spread."""

    centre: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def fit(self, amounts: Tensor) -> None:
        self.centre.copy_(amounts.log1p().mean())
        self.spread.copy_(amounts.log1p().std(correction=0).clamp(min=0.1))

    def forward(self, amounts: Tensor) -> Tensor:
        return ((amounts.log1p() - self.centre) / self.spread).clamp(-8, 8)


class HashProjection(nn.Module):
    """A linear map of the four-hot vectors of all fields, added up."""

    offsets: Tensor
    shifts: Tensor

    def __init__(self, block_bits: int, width: int) -> None:
        super().__init__()
        self.block_bits = block_bits
        self.weight = nn.Parameter(torch.randn(4 * block_bits, width) * 0.02)
        self.register_buffer("shifts", torch.arange(4) * 8, persistent=False)
        self.register_buffer("offsets", torch.arange(4) * block_bits, persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        """[N, F] to [N, W]."""
        probes = torch.bitwise_right_shift(codes[:, :, None], self.shifts)
        bits = (probes & (self.block_bits - 1)) + self.offsets
        present = (codes != 0).float()[:, :, None].expand_as(bits)
        return nn.functional.embedding_bag(
            bits.flatten(1), self.weight, mode="sum", per_sample_weights=present.flatten(1)
        )


class ClsLayer(nn.Module):
    """With one query, keys and values need no projection per event: it folds into the query."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, heads * width))
        self.output = nn.Linear(heads * (width + 1), width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, cls: Tensor, tokens: Tensor, padding: Tensor) -> Tensor:
        batch, width = cls.shape
        queries = self.query(cls).view(batch, self.heads, width)
        scores = torch.baddbmm(padding, queries, tokens.transpose(1, 2), alpha=width**-0.5)
        # CLS attends to itself at score 0: an empty history is defined, and a head can count.
        scores = nn.functional.pad(scores, (1, 0))
        weights = scores.softmax(-1)  # [B, heads, 1 + L]
        count = -(weights[:, :, :1] + 1e-6).log() / 5
        cls = cls + self.output(torch.cat([weights[:, :, 1:] @ tokens, count], -1).flatten(1))
        mixed: Tensor = cls + self.feed_forward(cls)
        return mixed


class HistoryEncoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.scale = AmountScale()
        self.attributes = HashProjection(config.block_bits, config.width)
        self.numbers = nn.Linear(7, config.width)
        self.cls = nn.Parameter(torch.randn(config.width))
        self.layers = nn.ModuleList(
            ClsLayer(config.width, config.heads) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, events: Tensor, codes: Tensor, lengths: Tensor) -> Tensor:
        """A row's inputs to [B, W]. Of the payment in row 0 it sees nothing."""
        amounts, ages = self.scale(events[:, :, 0]), events[:, :, 1]
        position = torch.arange(events.size(1), device=events.device)
        # Events do not attend to each other, so each is told how it differs from the one before.
        has_older = position < lengths
        gaps = log_age((ages.roll(-1, 1) - ages).clamp(min=0)) * has_older
        changed = (codes != codes.roll(-1, 1)).float().mean(-1) * has_older
        numbers = [amounts, amounts.clamp(max=3).exp() / 2, log_age(ages), gaps, changed]
        numbers += [(-ages / 3).clamp(min=-20).exp() * 2, (-ages / 20).clamp(min=-20).exp() * 2]
        hashed = self.attributes(codes.flatten(0, 1))
        tokens = self.numbers(torch.stack(numbers, -1).flatten(0, 1)).add_(hashed).relu_()
        tokens = tokens.view(events.size(0), events.size(1), -1)  # [B, L, W]

        hidden = (position == 0) | (position > lengths)
        padding = hidden[:, None].float() * -1e9
        cls = self.cls.expand(events.size(0), -1)
        for layer in self.layers:
            cls = layer(cls, tokens, padding)
        history: Tensor = self.norm(cls)
        return history
