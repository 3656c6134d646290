"""The baseline: LightGBM on aggregates of the same history, and on the same reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duecast.evaluation.trees import SETTINGS
from duecast.models.fraud.examples import Labelled
from duecast.models.fraud.finetune import in_batches
from duecast.models.fraud.inputs import FraudRow
from duecast.models.fraud.network import payment_against_history
from duecast.models.fraud.reports import COUNT_DAYS, LISTED_REPORTS

_TRIALS = ({"num_leaves": 4}, {"num_leaves": 12}, {"num_leaves": 31})


@dataclass(frozen=True)
class Trees:
    booster: lightgbm.Booster
    use_reports: bool
    is_category: list[bool]

    def __call__(self, events: Tensor, codes: Tensor, lengths: Tensor, reports: Tensor) -> Tensor:
        """Takes and gives what a `FraudModel` does."""
        table = _features(events, codes, lengths, reports, self.use_reports, self.is_category)
        return torch.tensor(self.booster.predict(table.numpy(), num_threads=1)).float()[:, None]


def fit_trees(data: Labelled, use_reports: bool, seed: int) -> Trees:
    """Validation average precision picks the trees' size and number, as it does for the model."""

    def table(model_rows: Sequence[FraudRow]) -> NDArray[np.float32]:
        return in_batches(
            partial(_features, use_reports=use_reports, is_category=data.is_category), model_rows
        )

    settings = SETTINGS | {
        "objective": "binary", "metric": "average_precision",
        "min_data_in_leaf": 20, "seed": seed % 2**30,
    }  # fmt: skip
    categories = list(range(sum(data.is_category)))
    training, validation = (
        lightgbm.Dataset(
            table(part.model_rows),
            part.is_fraud,
            weight=part.weights,
            categorical_feature=categories,
        )
        for part in (data.training, data.validation)
    )
    fits = [
        lightgbm.train(
            settings | trial, training, 1000, [validation],
            callbacks=[lightgbm.early_stopping(100, verbose=False)],
        )
        for trial in _TRIALS
    ]  # fmt: skip
    best = max(fits, key=lambda fit: fit.best_score["valid_0"]["average_precision"])
    return Trees(best, use_reports, data.is_category)


def _features(
    events: Tensor,
    codes: Tensor,
    lengths: Tensor,
    reports: Tensor,
    use_reports: bool,
    is_category: list[bool],
) -> Tensor:
    amounts, ages = events[:, 1:].unbind(-1)
    columns = [codes[:, 0, field] & 0xFFFF for field in np.flatnonzero(is_category)]
    columns.append(events[:, 0, 0])
    for days in (1, 7, 14, 30):
        recent = torch.nn.functional.pad(amounts * (ages <= days), (0, 1))
        columns += [recent.amax(1), recent.sum(1) / (recent > 0).sum(1).clamp(min=1)]
    parts = [torch.stack(columns, 1), payment_against_history(events, codes, lengths)]
    if use_reports:
        listed = reports[:, :, len(COUNT_DAYS) :].unflatten(-1, (LISTED_REPORTS, -1))
        present, ages, amounts, same_user = listed.unbind(-1)
        summaries = [
            ages[..., 0], ages[..., 1], ages.amax(-1), (ages * (ages < 35)).amax(-1),
            amounts[..., 0], amounts.sum(-1) / present.sum(-1).clamp(min=1), same_user.sum(-1),
            (present * (ages < 14)).sum(-1), (present * (ages < 21)).sum(-1),
        ]  # fmt: skip
        parts += [reports[:, :, : len(COUNT_DAYS)].flatten(1), *summaries]
    return torch.cat(parts, 1)
