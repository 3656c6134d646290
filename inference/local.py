"""The in-process predictor."""

from collections.abc import Sequence
from pathlib import Path

import torch

from duecast.core.view import Floats, ModelInputs
from duecast.inference.export import load_script, predicting
from duecast.model.folder import SCRIPT_FILE, read_info


class LocalPredictor:
    def __init__(self, model_folder: Path) -> None:
        self.model_version = read_info(model_folder).model_version
        self._model = load_script((model_folder / SCRIPT_FILE).read_bytes())

    def predict(self, batches: Sequence[ModelInputs]) -> list[Floats]:
        with predicting():
            return [self._model(*map(torch.from_numpy, batch)).numpy() for batch in batches]
