"""A delay model's folder as the eager model, or as TorchScript in another precision."""

from pathlib import Path

import safetensors.torch
import torch

from duecast.models.delay.info import DELAY
from duecast.models.delay.network import DelayModel
from duecast.models.folder import WEIGHTS_FILE, read_info
from duecast.models.torchscript import export_script


def load_model(folder: Path) -> DelayModel:
    """The eager model, from its weights."""
    model = DelayModel(read_info(folder, DELAY).config)
    model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS_FILE))
    return model.eval()


def half_precision_script(folder: Path) -> bytes:
    return export_script(load_model(folder), torch.float16)
