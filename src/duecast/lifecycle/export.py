"""A checked model folder, placed in a Triton model repository."""

from hashlib import sha256
from pathlib import Path

import msgspec

from duecast.inference.repository import Backend, add_to_repository, triton_name, triton_name_of
from duecast.model.folder import LAYOUT, read_info

# Triton reports a model's parameters, so a model can be checked without access to its files.
LAYOUT_PARAMETER = "duecast_layout"
LAYOUT_DIGEST = sha256(msgspec.json.encode(LAYOUT)).hexdigest()[:12]


def export_model(model: Path, repository: Path, backend: Backend) -> str:
    """Returns the model's name in Triton."""
    if not triton_name_of(model).startswith(triton_name("")):  # a fraud model, always in float32
        return add_to_repository(model, repository, backend)
    read_info(model)
    script = _in_half_precision(model) if backend == "libtorch-fp16" else None
    name = add_to_repository(model, repository, backend, script)
    with (repository / name / "config.pbtxt").open("a") as config:
        value = f'{{ string_value: "{LAYOUT_DIGEST}" }}'
        config.write(f'parameters {{ key: "{LAYOUT_PARAMETER}", value: {value} }}\n')
    return name


def _in_half_precision(model: Path) -> bytes:
    import torch

    from duecast.inference.export import export_script, load_model

    return export_script(load_model(model), torch.float16)
