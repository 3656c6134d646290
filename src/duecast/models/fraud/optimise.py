"""What pretraining and fine-tuning share."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.lr_scheduler import OneCycleLR

from duecast.models.fraud.inputs import FraudRow, stack_fraud_rows

FEWEST_UPDATES = 20


def tensors_of(model_rows: Sequence[FraudRow], device: torch.device) -> list[Tensor]:
    return [torch.from_numpy(array).to(device) for array in stack_fraud_rows(model_rows)]


def updates_for(examples: int, batch: int, passes: int, most: int) -> int:
    """Few examples get few updates, or they would be learned by heart."""
    return min(most, max(passes * examples // batch, FEWEST_UPDATES))


class Descent:
    """AdamW with a warm-up and a cosine decay, for groups of parameters at their own rates."""

    def __init__(
        self, groups: Sequence[tuple[list[Tensor], float]], updates: int, weight_decay: float
    ) -> None:
        self._parameters = [parameter for group, _ in groups for parameter in group]
        self._optimizer = torch.optim.AdamW(
            [{"params": group} for group, _ in groups], weight_decay=weight_decay, fused=True
        )
        rates = [rate for _, rate in groups]
        self._schedule = OneCycleLR(
            self._optimizer, rates, updates + 20, pct_start=0.1, cycle_momentum=False
        )

    def step(self, loss: Tensor) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        self._schedule.step()
