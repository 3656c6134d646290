"""How candidates read a history: the biased transformer, and the paper's recurrent baselines.

Shapes: B rows, L tokens, C candidates, T targets (tokens or candidates), H heads, W width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from duecast.models.delay.config import ModelConfig
from duecast.models.delay.features import Features

POSITION = 1


class AttentionBias(nn.Module):
    """Eq. 6, with a sigma and a lambda for each head.

    Coordinates after utilization and position get a similarity term like that of utilization.
    """

    enabled: Tensor
    distances: Tensor

    def __init__(self, config: ModelConfig, places: int) -> None:
        super().__init__()
        # Logarithms over `step_size`, so that these few numbers learn faster than the weights.
        self.step_size = 4.0
        self.scales = nn.Parameter(torch.zeros(config.heads, places))
        self.set_scales(
            sigma=torch.linspace(-1.1, 0, config.heads).exp(),
            decay=torch.linspace(-4.5, -0.5, config.heads).exp(),
        )
        enabled = [config.utilization_bias, config.recency_bias] + [True] * (places - 2)
        self.register_buffer("enabled", torch.tensor(enabled).float(), persistent=False)
        self.register_buffer("distances", _distance_polynomials(places), persistent=False)

    def set_scales(self, sigma: Tensor, decay: Tensor) -> None:
        """`decay` is the paper's lambda."""
        self.scales.data[:, 0] = -2 * sigma.log() / self.step_size
        self.scales.data[:, 1] = (2 * decay).log() / self.step_size

    def forward(self, targets: Tensor, sources: Tensor) -> Tensor:
        """(P, B, T) and (P, B, L) to (B, T * H, L).

        Each distance is a polynomial in a target's t and a source's s. Multiplied out, their
        weighted sum is two matrix products, and no gap between a pair is ever stored.
        """
        rates = (
            (self.scales * self.step_size).exp() / 2 * self.enabled
        )  # 1 / (2 sigma^2), or lambda
        weights = -torch.tensordot(rates, self.distances, 1).transpose(0, 1).flatten(1)
        powers = _powers(sources).transpose(0, 1)
        factors = _powers(targets).flatten(1).t() @ weights
        return torch.bmm(factors.view(targets.size(1), -1, powers.size(1)), powers)


def _powers(places: Tensor) -> Tensor:
    """Each coordinate, then each one's square, then 1."""
    return torch.cat([places, places * places, torch.ones_like(places[:1])])


def _distance_polynomials(places: int) -> Tensor:
    """For each coordinate, the factor of each power of t times each power of s."""
    factors = torch.zeros(places, 2 * places + 1, 2 * places + 1)
    for place, of_place in enumerate(factors):
        square, one = places + place, -1
        if place == POSITION:  # t - s
            of_place[place, one], of_place[one, place] = 1, -1
        else:  # t^2 - 2ts + s^2
            of_place[square, one], of_place[place, place], of_place[one, square] = 1, -2, 1
    return factors


def activation_of(config: ModelConfig) -> nn.Module:
    return (nn.ReLU if config.activation == "relu" else nn.SiLU)(inplace=True)


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.width, 2 * config.width)
        self.activation = activation_of(config)
        self.dropout = nn.Dropout(config.dropout)
        self.down = nn.Linear(2 * config.width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.down(self.dropout(self.activation(self.up(x))))
        return change.add_(x)


class Layer(nn.Module):
    """Eq. 7. Heads share their keys and values, so a row costs two small matrix products."""

    def __init__(self, config: ModelConfig, places: int) -> None:
        super().__init__()
        self.heads, self.size = config.heads, config.width // 2
        self.bias = AttentionBias(config, places)
        self.query = nn.Linear(config.width, self.heads * self.size)
        self.key = nn.Linear(config.width, self.size)
        self.value = nn.Linear(config.width, self.size)
        self.mix = nn.Linear(self.heads * self.size, config.width)
        self.feed_forward = FeedForward(config)

    def forward(
        self, targets: Tensor, places: Tensor, history: Tensor, history_places: Tensor, mask: Tensor
    ) -> Tensor:
        """`targets` (B, T, W) attend to `history` (B, L, W) where `mask` (B, T or 1, L) is 0."""
        batch, count = targets.size(0), targets.size(1)
        queries = self.query(targets).view(batch, count * self.heads, self.size)
        keys, values = self.key(history).float(), self.value(history).float()
        logits = self.bias(places, history_places)  # (B, T * H, L)
        logits.baddbmm_(queries.float(), keys.transpose(1, 2), alpha=self.size**-0.5)
        logits.view(batch, count, self.heads, -1).add_(mask[:, :, None])
        # Softmax, which torch does slowly on short rows. It has one more logit, of 0, that stands
        # for "nothing here", so an empty or unlike history is fine.
        weights = logits.clamp_(-60, 60).exp_()
        read = torch.bmm(weights, values).div_(weights.sum(2, keepdim=True) + 1)
        read = read.view(batch, count, -1).to(targets.dtype)
        updated: Tensor = self.feed_forward(self.mix(read).add_(targets))
        return updated


class Transformer(nn.Module):
    """The history is encoded once, causally. Candidates attend to it and not to each other."""

    def __init__(self, config: ModelConfig, places: int) -> None:
        super().__init__()
        self.early = nn.ModuleList(Layer(config, places) for _ in range(config.layers - 1))
        self.last = Layer(config, places)

    def forward(self, history: Tensor, candidates: Tensor, features: Features) -> Tensor:
        asked, places = features.candidate_places, features.history_places
        padding = torch.where(features.visible, 0.0, -torch.inf)[:, None]
        for layer in self.early:
            length = history.size(1)
            future = torch.full((1, length, length), -torch.inf, device=history.device).triu(1)
            candidates = layer(candidates, asked, history, places, padding)
            history = layer(history, places, history, places, future)
        states: Tensor = self.last(candidates, asked, history, places, padding)
        return states


class Recurrent(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        kind = nn.LSTM if config.encoder == "lstm" else nn.GRU
        self.cells = kind(config.width, config.width, config.layers, batch_first=True)
        self.feed_forward = FeedForward(config)

    def forward(self, history: Tensor, candidates: Tensor, features: Features) -> Tensor:
        visible = features.visible
        is_last = visible & ~functional.pad(visible[:, 1:], (0, 1))
        state = (self.cells(history)[0] * is_last[:, :, None]).sum(1, keepdim=True)
        states: Tensor = self.feed_forward(candidates + state)
        return states
