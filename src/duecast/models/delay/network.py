"""The delay model: raw columns in, a summary of each candidate's delay out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from duecast.models.delay.config import ModelConfig
from duecast.models.delay.encoders import FeedForward, Recurrent, Transformer, activation_of
from duecast.models.delay.features import Embedding, FullFeatures, PaperFeatures
from duecast.models.delay.heads import DistributionHead, PointHead


class DelayModel(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.features = FullFeatures() if config.inputs == "full" else PaperFeatures()
        self.history, self.context, self.candidate = (
            Embedding(size, config.width) for size in self.features.sizes
        )
        self.history_mix = nn.Linear(config.width, config.width)
        self.activation = activation_of(config)
        self.candidate_mix = FeedForward(config)
        self.encoder = (
            Transformer(config, self.features.places)
            if config.encoder == "transformer"
            else Recurrent(config)
        )
        self.head = (DistributionHead if config.target == "distribution" else PointHead)(config)

    def forward(
        self, tokens: Tensor, lengths: Tensor, context: Tensor, candidates: Tensor
    ) -> Tensor:
        """Takes `DelayInputs`. Returns (batch, candidates, DelayOutput)."""
        outputs: Tensor = self.head(self.states(tokens, lengths, context, candidates))
        return outputs

    def states(
        self, tokens: Tensor, lengths: Tensor, context: Tensor, candidates: Tensor
    ) -> Tensor:
        features = self.features(tokens, lengths, context, candidates)
        history = self.activation(self.history(features.history))
        asked = self.candidate(features.candidates).add_(self.context(features.context))
        history = self.activation(self.history_mix(history)) + history
        states: Tensor = self.encoder(history, self.candidate_mix(asked), features)
        return states

    def calibrate(self, samples: Sequence[tuple[Tensor, ...]]) -> None:
        """Take the features' ranges and scales from batches of the training data."""
        features = [self.features(*inputs) for inputs in samples]
        self.history.calibrate(torch.cat([each.history[:, each.visible] for each in features], 1))
        self.context.calibrate(torch.cat([each.context.flatten(1) for each in features], 1))
        self.candidate.calibrate(torch.cat([each.candidates.flatten(1) for each in features], 1))
