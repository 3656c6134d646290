"""Each user as one vector of the model's hidden states (section 4.5.2 of the paper)."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from duecast.core.tokenizer import DelayRow
from duecast.engine.estimates import in_batches_by_length
from duecast.inference.export import load_model
from duecast.models.delay.features import Features
from duecast.models.delay.inputs import USUAL, DelayInputs, stack_delay_rows
from duecast.models.kind import Floats


class StateReader:
    """The model's last layer runs for candidates only, so the two states come from two places.

    Last: the encoder's output for the user's usual next transaction, which has read the history.
    Mean: the mean of the history's tokens as they enter the encoder, or zeros if there are none.
    """

    def __init__(self, model_folder: Path) -> None:
        self._model = load_model(model_folder)
        self._model.encoder.register_forward_pre_hook(self._pool_history)
        self._mean = torch.empty(0)

    def read(self, rows: Sequence[DelayRow]) -> Floats:
        """(rows, 2 * width): the last state, then the mean one."""
        lengths = [len(tokens) for tokens, _ in rows]
        return in_batches_by_length(
            rows, lengths, stack_delay_rows, lambda batches: [*map(self._states, batches)]
        )

    def _states(self, batch: DelayInputs) -> Floats:
        with torch.inference_mode():
            last = self._model.states(*map(torch.from_numpy, batch))[:, USUAL]
            return torch.cat([last, self._mean], 1).numpy()

    def _pool_history(self, _: nn.Module, inputs: tuple[Tensor, Tensor, Features]) -> None:
        history, _candidates, features = inputs
        visible = features.visible[:, :, None]
        self._mean = (history * visible).sum(1) / visible.sum(1).clamp(min=1)
