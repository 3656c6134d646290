"""The optimisation loop."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from duecast.model.config import ModelConfig
from duecast.model.network import DelayModel
from duecast.training.examples import Examples

Report = Callable[[str], None]


def fit(
    examples: Examples, config: ModelConfig, report: Report
) -> tuple[DelayModel, int, dict[str, float]]:
    """Returns the model, the epochs that it took and its validation figures."""
    rows = examples.created.argsort(stable=True)
    held = len(rows) * 15 // 100
    model = DelayModel(config).to(rows.device)
    model.calibrate(*examples.batch(rows[:: len(rows) // 20_000 + 1]))
    optimizer = torch.optim.AdamW(
        model.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
    )

    def loss_of(batch: Tensor) -> Tensor:
        inputs, labels = examples.batch(batch)
        if model.training:
            inputs[3][:, 0, 3] *= torch.rand(len(batch), device=batch.device) > 0.2
        return model.head.loss(model.states(*inputs)[:, 0], labels)

    best, best_loss, best_epoch = model, torch.inf, 0
    for epoch in range(1, config.max_epochs + 1):
        model.train()
        for batch in rows[torch.randperm(len(rows) - held)].split(256):
            optimizer.zero_grad()
            loss_of(batch).mean().backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            loss = float(torch.cat([loss_of(part) for part in rows[-held:].split(1024)]).mean())
        report(f"epoch {epoch}: validation loss {loss:.4f}")
        if loss < best_loss:
            best, best_loss, best_epoch = copy.deepcopy(model), loss, epoch
        elif epoch - best_epoch >= 3:
            break
    return best, best_epoch, {"loss": best_loss}
