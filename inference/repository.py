"""Lays a model folder out the way Triton's model repository wants it. Loads no torch."""

import shutil
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from duecast.errors import DuecastError

Backend = Literal["python", "libtorch", "libtorch-fp16"]
Kind = Literal["delay", "fraud"]


class _ModelConfig(msgspec.Struct):
    model_version: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{12}\Z")]
    kind: Kind = "delay"


def triton_name(model_version: str, kind: Kind = "delay") -> str:
    return f"{kind}-{model_version}"


def triton_name_of(model: Path) -> str:
    """The name under which Triton serves this model folder."""
    for name in ("config.json", "model.pt"):
        if not (model / name).is_file():
            raise DuecastError(f"{model} is not a model folder: it has no {name}.")
    try:
        config = msgspec.json.decode((model / "config.json").read_bytes(), type=_ModelConfig)
    except msgspec.DecodeError as error:
        raise DuecastError(f"{model / 'config.json'} is not a model's config: {error}.") from error
    return triton_name(config.model_version, config.kind)


def add_to_repository(
    model: Path, repository: Path, backend: Backend, script: bytes | None = None
) -> str:
    """Add the model, or refresh its files, and return its name. Triton sees no partial file.

    `script` takes the place of the folder's own TorchScript.
    """
    name = triton_name_of(model)
    repository.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=repository, prefix=".adding-") as scratch:
        staged, target = Path(scratch, name), repository / name
        _lay_out(model, staged, backend)
        if script:
            (staged / "1/model.pt").write_bytes(script)
        if target.exists():
            for file in [*staged.glob("1/*"), staged / "config.pbtxt"]:
                file.replace(target / file.relative_to(staged))
        else:
            staged.rename(target)
    return name


def _lay_out(model: Path, folder: Path, backend: Backend) -> None:
    templates = files("duecast.triton_models")
    version = folder / "1"
    version.mkdir(parents=True)
    kind = folder.name.partition("-")[0]
    config = templates / kind / f"{backend.partition('-')[0]}.pbtxt"
    (folder / "config.pbtxt").write_bytes(config.read_bytes())
    shutil.copyfile(model / "model.pt", version / "model.pt")
    shutil.copyfile(model / "config.json", version / "config.json")
    if backend == "python":
        (version / "model.py").write_bytes((templates / "model.py").read_bytes())
