"""What a kind of model declares, so that one code saves, checks, serves and promotes them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from duecast.errors import DuecastError

Floats = NDArray[np.float32]
Inputs = Sequence[NDArray[Any]]  # one batch, in the order of the kind's `input_names`
Layout = dict[str, int | list[str]]  # the columns and sizes that a model was trained on
# Triton reports a model's parameters, so a model can be used without access to its files.
LAYOUT_PARAMETER, SCORECARD_PARAMETER = "duecast_layout", "duecast_scorecard"
INFO_PARAMETER = "duecast_info"  # config.json in base64, for a kind whose workers need it


class ModelInfo(msgspec.Struct):
    """What every config.json holds."""

    format: int
    model_version: str
    layout: Layout
    sha256: dict[str, str]  # of the two binary files


class Trial(NamedTuple):
    """A batch that a model must answer before any real one reaches it."""

    inputs: Inputs
    answer_shape: tuple[int, ...]


@dataclass(frozen=True)
class ModelKind[Info: ModelInfo]:
    name: str
    info_type: type[Info]
    layout: Layout
    input_names: tuple[str, ...]
    output_name: str
    trials: Callable[[Info | None], list[Trial]]  # None: only Triton has the model's files
    train_command: str
    pointer_fact: str  # where the store says which versions are in use
    required: bool  # for the worker to score at all
    half_precision: bool  # whether it may be served in it

    @property
    def layout_digest(self) -> str:
        return sha256(msgspec.json.encode(self.layout)).hexdigest()[:12]

    def try_out(self, predict: Callable[[list[Inputs]], list[Floats]], info: Info | None) -> None:
        """Refuses a model that does not give sound answers to inputs of the shapes that we send."""
        trials = self.trials(info)
        for trial, answer in zip(trials, predict([each.inputs for each in trials]), strict=True):
            if answer.shape != trial.answer_shape or not np.isfinite(answer).all():
                raise DuecastError("it gives unusable answers: train again")

    def triton_name(self, model_version: str) -> str:
        return f"{self.name}-{model_version}"

    def versions_in(self, triton_names: Sequence[str]) -> set[str]:
        prefix = self.triton_name("")
        return {name.removeprefix(prefix) for name in triton_names if name.startswith(prefix)}
