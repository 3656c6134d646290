"""A model's folder, of any kind. Imports no torch, so reading about a model is instant."""

import re
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from duecast.errors import DuecastError
from duecast.models.kind import ModelInfo, ModelKind

FORMAT = 2
SCRIPT_FILE, WEIGHTS_FILE = "model.pt", "weights.safetensors"
CONFIG_FILE, TRAINING_FILE = "config.json", "training.json"
FILES = (SCRIPT_FILE, WEIGHTS_FILE, CONFIG_FILE, TRAINING_FILE)


class Header(Struct):
    format: int
    kind: str = "delay"  # a delay model's config.json need not say


def read_header(folder: Path, wanted: ModelKind[Any]) -> Header:
    if not (folder / CONFIG_FILE).is_file():
        raise DuecastError(
            f"{folder} is not a model folder; make one with `{wanted.train_command}`"
        )
    return read_json(folder, CONFIG_FILE, Header)


def read_info[Info: ModelInfo](folder: Path, kind: ModelKind[Info]) -> Info:
    """Describe the model, having checked that it is whole and that this version can run it."""
    header = read_header(folder, kind)
    if header.kind != kind.name:
        raise DuecastError(
            f"{folder} holds a {header.kind} model where a {kind.name} model is needed"
        )
    if (found := header.format) > FORMAT:
        raise DuecastError(f"the model in {folder} has the newer format {found}; upgrade duecast")
    info = read_json(folder, CONFIG_FILE, kind.info_type)
    if not re.fullmatch("[0-9a-f]{12}", info.model_version):  # it becomes part of a path
        raise _damaged(folder, "its model_version is not 12 hex digits")
    if info.layout != kind.layout:
        raise DuecastError(
            f"the model in {folder} takes other inputs than this version of duecast gives; "
            "train it again"
        )
    for name in (SCRIPT_FILE, WEIGHTS_FILE):
        if sha256(_read(folder, name)).hexdigest() != info.sha256.get(name):
            raise _damaged(folder, f"{name} does not match its checksum")
    return info


def check_replaceable(folder: Path) -> None:
    """Refuse a destination that holds anything but a model."""
    if not folder.exists():
        return
    if folder.is_dir():
        names = {path.name for path in folder.iterdir()}
        if not names or ({SCRIPT_FILE, WEIGHTS_FILE, CONFIG_FILE} <= names <= set(FILES)):
            return
    raise DuecastError(f"{folder} holds something other than a model; name a new or empty folder")


def write_folder[Info: ModelInfo](
    folder: Path, kind: ModelKind[Info], script: bytes, weights: bytes, training: Struct, **own: Any
) -> Info:
    """`own` is what the kind adds to config.json. The folder appears whole or not at all."""
    check_replaceable(folder)
    version = sha256(b"".join([weights, *map(msgspec.json.encode, own.values())])).hexdigest()[:12]
    binaries = {SCRIPT_FILE: script, WEIGHTS_FILE: weights}
    checksums = {name: sha256(content).hexdigest() for name, content in binaries.items()}
    info = kind.info_type(FORMAT, version, kind.layout, checksums, **own)
    files = dict(binaries)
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
    return info


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except FileNotFoundError:
        raise _damaged(folder, f"{name} is missing") from None


def read_json[Content](folder: Path, name: str, shape: type[Content]) -> Content:
    try:
        return msgspec.json.decode(_read(folder, name), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(folder, f"{name}: {error}") from None


def _damaged(folder: Path, problem: str) -> DuecastError:
    return DuecastError(f"the model in {folder} is damaged ({problem}); restore it or train again")
