"""The in-process predictor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from duecast.models.delay.info import DELAY
from duecast.models.folder import SCRIPT_FILE, read_info
from duecast.models.kind import Floats, Inputs, ModelKind
from duecast.models.score.scorecard import Scorecard, prior_scorecard
from duecast.models.torchscript import load_script, predicting


class LocalPredictor:
    def __init__(self, model_folder: Path, kind: ModelKind[Any] = DELAY) -> None:
        self.info = read_info(model_folder, kind)
        self.model_version: str = self.info.model_version
        self.model = load_script((model_folder / SCRIPT_FILE).read_bytes())

    @property
    def scorecard(self) -> Scorecard:
        return self.info.scorecard or prior_scorecard()

    def predict(self, batches: Sequence[Inputs]) -> list[Floats]:
        with predicting():
            return [self.model(*map(torch.from_numpy, batch)).numpy() for batch in batches]
