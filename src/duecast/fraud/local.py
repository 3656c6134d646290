"""The in-process fraud predictor."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from duecast.fraud.folder import read_fraud_info
from duecast.fraud.view import FraudInputs
from duecast.inference.export import load_script, predicting
from duecast.model.folder import SCRIPT_FILE


class LocalFraudPredictor:
    def __init__(self, model_folder: Path) -> None:
        self.info = read_fraud_info(model_folder)
        self.model = load_script((model_folder / SCRIPT_FILE).read_bytes())

    def predict(self, batches: Sequence[FraudInputs]) -> list[NDArray[np.float32]]:
        """For each batch, [payments, 1] probabilities."""
        with predicting():
            return [self.model(*map(torch.from_numpy, batch)).numpy() for batch in batches]
