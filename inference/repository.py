"""Lays a model folder out the way Triton's model repository wants it. Only fp16 loads torch."""

import shutil
import tempfile
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from typing import Literal

import msgspec

from duecast.models.delay.info import DELAY
from duecast.models.folder import CONFIG_FILE, SCRIPT_FILE, read_info
from duecast.models.kind import INFO_PARAMETER, LAYOUT_PARAMETER, SCORECARD_PARAMETER
from duecast.models.kinds import kind_of

Backend = Literal["python", "libtorch", "libtorch-fp16"]


def triton_name_of(model: Path) -> str:
    """The name under which Triton serves this model folder, which is checked."""
    kind = kind_of(model)
    return kind.triton_name(read_info(model, kind).model_version)


def add_to_repository(model: Path, repository: Path, backend: Backend) -> str:
    """Add the model, or refresh its files, and return its name. Triton sees no partial file."""
    name = triton_name_of(model)
    repository.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=repository, prefix=".adding-") as scratch:
        staged, target = Path(scratch, name), repository / name
        _lay_out(model, staged, backend)
        if target.exists():
            for file in [*staged.glob("1/*"), staged / "config.pbtxt"]:
                file.replace(target / file.relative_to(staged))
        else:
            staged.rename(target)
    return name


def _lay_out(model: Path, folder: Path, backend: Backend) -> None:
    kind, templates, version = kind_of(model), files("duecast.triton_models"), folder / "1"
    version.mkdir(parents=True)
    config = (templates / kind.name / f"{backend.partition('-')[0]}.pbtxt").read_text()
    parameters = {LAYOUT_PARAMETER: kind.layout_digest}
    if kind is DELAY and (scorecard := read_info(model, DELAY).scorecard):
        parameters[SCORECARD_PARAMETER] = scorecard.to_text()
    if kind is not DELAY:
        parameters[INFO_PARAMETER] = b64encode(msgspec.json.encode(read_info(model, kind))).decode()
    for key, value in parameters.items():
        config += f'parameters {{ key: "{key}", value: {{ string_value: "{value}" }} }}\n'
    (folder / "config.pbtxt").write_text(config)
    for name in (SCRIPT_FILE, CONFIG_FILE):
        shutil.copyfile(model / name, version / name)
    if backend == "python":
        (version / "model.py").write_bytes((templates / "model.py").read_bytes())
    elif backend == "libtorch-fp16" and kind.half_precision:
        from duecast.inference.export import half_precision_script

        (version / SCRIPT_FILE).write_bytes(half_precision_script(model))
