"""A model folder on disk. Imports no torch, so reading about a model is instant."""

import tempfile
from datetime import date, datetime
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from duecast.core.tokens import (
    CANDIDATE_COLUMNS,
    CONTEXT_COLUMNS,
    OPEN_WINDOW,
    OUTPUT_COLUMNS,
    SETTLED_WINDOW,
    TOKEN_COLUMNS,
)
from duecast.errors import DuecastError
from duecast.model.config import ModelConfig

Record = TypeVar("Record")

FORMAT = 1
SCRIPT_FILE, WEIGHTS_FILE = "model.pt", "weights.safetensors"
CONFIG_FILE, TRAINING_FILE = "config.json", "training.json"
FILES = (SCRIPT_FILE, WEIGHTS_FILE, CONFIG_FILE, TRAINING_FILE)
LAYOUT: dict[str, int | list[str]] = {
    "tokens": list(TOKEN_COLUMNS),
    "context": list(CONTEXT_COLUMNS),
    "candidates": list(CANDIDATE_COLUMNS),
    "outputs": list(OUTPUT_COLUMNS),
    "settled_window": SETTLED_WINDOW,
    "open_window": OPEN_WINDOW,
}


class _Header(Struct):
    format: int
    kind: str = "delay"


class ModelInfo(Struct):
    """config.json."""

    format: int
    model_version: str
    config: ModelConfig
    layout: dict[str, int | list[str]]
    sha256: dict[str, str]  # of the two binary files


class _Contents(Struct):
    layout: dict[str, int | list[str]]
    sha256: dict[str, str]


class TrainingRecord(Struct):
    """training.json."""

    users: int
    transactions: int
    closed: int  # settled or written off; the rest were still open
    first_day: date
    last_day: date
    until: datetime | None
    zone: str
    seed: int
    device: str
    epochs: int
    validation: dict[str, float]  # empty when the ledger is too small to hold any of it back


def read_info(folder: Path) -> ModelInfo:
    """Describe the model, having checked that it is whole and that this version can run it."""
    check_folder(folder, "delay", FORMAT, LAYOUT)
    return read_json(folder, CONFIG_FILE, ModelInfo)


def check_folder(
    folder: Path, kind: str, newest_format: int, layout: dict[str, int | list[str]]
) -> None:
    if not (folder / CONFIG_FILE).is_file():
        raise DuecastError(f"{folder} is not a model folder; make one with `duecast train`")
    header = read_json(folder, CONFIG_FILE, _Header)
    if header.kind != kind:
        raise DuecastError(f"{folder} holds a {header.kind} model where a {kind} model is needed")
    if (found := header.format) > newest_format:
        raise DuecastError(f"the model in {folder} has the newer format {found}; upgrade duecast")
    info = read_json(folder, CONFIG_FILE, _Contents)
    if info.layout != layout:
        raise DuecastError(
            f"the model in {folder} takes other inputs than this version of duecast gives; "
            "train it again"
        )
    for name in (SCRIPT_FILE, WEIGHTS_FILE):
        if sha256(_read(folder, name)).hexdigest() != info.sha256.get(name):
            raise _damaged(folder, f"{name} does not match its checksum")


def read_training(folder: Path) -> TrainingRecord:
    return read_json(folder, TRAINING_FILE, TrainingRecord)


def check_replaceable(folder: Path) -> None:
    """Refuse a destination that holds anything but a model."""
    if not folder.exists():
        return
    if folder.is_dir():
        names = {path.name for path in folder.iterdir()}
        if not names or ({SCRIPT_FILE, WEIGHTS_FILE, CONFIG_FILE} <= names <= set(FILES)):
            return
    raise DuecastError(f"{folder} holds something other than a model; name a new or empty folder")


def write_folder(
    folder: Path, config: ModelConfig, script: bytes, weights: bytes, training: TrainingRecord
) -> ModelInfo:
    info = ModelInfo(
        FORMAT, version_of(weights, config), config, LAYOUT, checksums(script, weights)
    )
    write_files(folder, script, weights, info, training)
    return info


def version_of(weights: bytes, config: object) -> str:
    return sha256(weights + msgspec.json.encode(config)).hexdigest()[:12]


def checksums(script: bytes, weights: bytes) -> dict[str, str]:
    return {SCRIPT_FILE: sha256(script).hexdigest(), WEIGHTS_FILE: sha256(weights).hexdigest()}


def write_files(
    folder: Path, script: bytes, weights: bytes, info: Struct, training: Struct
) -> None:
    """The folder appears whole, by a rename, or not at all."""
    check_replaceable(folder)
    files = {SCRIPT_FILE: script, WEIGHTS_FILE: weights}
    for name, record in ((CONFIG_FILE, info), (TRAINING_FILE, training)):
        files[name] = msgspec.json.format(msgspec.json.encode(record)) + b"\n"

    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except FileNotFoundError:
        raise _damaged(folder, f"{name} is missing") from None


def read_json(folder: Path, name: str, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(_read(folder, name), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(folder, f"{name}: {error}") from None


def _damaged(folder: Path, problem: str) -> DuecastError:
    return DuecastError(f"the model in {folder} is damaged ({problem}); restore it or train again")
