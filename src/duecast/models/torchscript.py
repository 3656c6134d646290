"""The one place that makes and loads TorchScript."""

import copy
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from msgspec import Struct
from torch import nn

from duecast.models.folder import write_folder
from duecast.models.kind import ModelInfo, ModelKind


def save_model[Info: ModelInfo](
    model: nn.Module, kind: ModelKind[Info], folder: Path, training: Struct, **own: Any
) -> Info:
    """`own` is what the kind adds to config.json."""
    weights = safetensors.torch.save(model.state_dict())
    return write_folder(folder, kind, export_script(model), weights, training, **own)


def export_script(model: nn.Module, dtype: torch.dtype = torch.float32) -> bytes:
    """`dtype` is that of the learned layers. Inputs, features and outputs stay float32."""
    model = copy.deepcopy(model).cpu().eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.RNNBase):
            module.to(dtype)
    file = io.BytesIO()
    with _no_deprecation_warning():
        torch.jit.save(torch.jit.script(model), file)
    return file.getvalue()


def load_script(script: bytes, device: str = "cpu") -> nn.Module:
    with _no_deprecation_warning():
        loaded = torch.jit.load(io.BytesIO(script), map_location=device)
        module: nn.Module = torch.jit.freeze(loaded.eval())  # what weights alone decide, done once
    return module


@contextmanager
def one_thread() -> Iterator[None]:
    """A model this small gains little from more, and they spin when a core is busy."""
    threads = torch.get_num_threads()
    if threads == 1:  # each change rebuilds a thread pool
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def predicting() -> Iterator[None]:
    """The optimising executor would stall to compile again as batch shapes change."""
    with one_thread(), torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        yield


@contextmanager
def _no_deprecation_warning() -> Iterator[None]:
    """TorchScript is deprecated, but Triton's PyTorch backend runs it. Tests hold it to eager."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r"`torch\.jit\.\w+` is ", category=FutureWarning)
        yield
