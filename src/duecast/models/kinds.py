"""Every kind of model. Loads no torch."""

from pathlib import Path
from typing import Any

from duecast.errors import DuecastError
from duecast.models.delay.info import DELAY
from duecast.models.folder import read_header
from duecast.models.fraud.info import FRAUD
from duecast.models.kind import ModelKind

KINDS: dict[str, ModelKind[Any]] = {kind.name: kind for kind in (DELAY, FRAUD)}


def kind_of(folder: Path) -> ModelKind[Any]:
    name = read_header(folder, DELAY).kind
    if name not in KINDS:
        raise DuecastError(f"{folder} holds a model of the unknown kind {name!r}; upgrade duecast")
    return KINDS[name]
