import subprocess
import sys

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from duecast.errors import DuecastError
from duecast.inference.repository import add_to_repository


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def parsed_config(model, repository, backend):
    name = add_to_repository(model, repository, backend)
    return text_format.Parse((repository / name / "config.pbtxt").read_text(), ModelConfig())


@pytest.mark.parametrize(("backend", "extra"), [("python", ["1/model.py"]), ("libtorch", [])])
def test_layout(tiny_model, tmp_path, backend, extra):
    model = tiny_model(1)
    name = add_to_repository(model, tmp_path, backend)
    assert name == "delay-111111111111"
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert files_under(tmp_path / name) == ["1/config.json", "1/model.pt", *extra, "config.pbtxt"]
    assert (tmp_path / name / "1/model.pt").read_bytes() == (model / "model.pt").read_bytes()


def test_both_configs_parse_and_declare_the_same_tensors(tiny_model, tmp_path):
    python = parsed_config(tiny_model(1), tmp_path, "python")
    libtorch = parsed_config(tiny_model(1), tmp_path, "libtorch")
    assert (python.backend, libtorch.backend) == ("python", "pytorch")
    assert (python.input, python.output) == (libtorch.input, libtorch.output)
    assert python.max_batch_size == libtorch.max_batch_size == 4096
    # The libtorch backend takes each argument's position from its name.
    assert [tensor.name[-3:] for tensor in libtorch.input] == ["__0", "__1", "__2", "__3"]
    assert libtorch.instance_group[0].kind == ModelInstanceGroup.KIND_GPU
    assert libtorch.HasField("dynamic_batching")


@pytest.mark.parametrize("damage", [("{", ""), ("model_version", "x"), ("1" * 12, "../elsewhere")])
def test_a_bad_config_is_refused(tiny_model, tmp_path, damage):
    model = tiny_model(1)
    (model / "config.json").write_text((model / "config.json").read_text().replace(*damage))
    with pytest.raises(DuecastError, match="is damaged"):
        add_to_repository(model, tmp_path, "python")
    assert files_under(tmp_path) == []


def test_the_stack_loads_no_torch():
    code = "import sys, duecast.deploy.stack; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
