import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from duecast.errors import DuecastError
from duecast.inference.export import load_model
from duecast.inference.local import LocalPredictor
from duecast.models.delay.info import DELAY
from duecast.models.delay.inputs import stack_delay_rows
from duecast.models.folder import FILES, read_info, write_folder
from tests.models.delay.histories import rows_of_every_length, run
from tests.support.models import training_of


@pytest.fixture
def folder(small_model, tmp_path):
    return shutil.copytree(small_model, tmp_path / "model")


def overwrite(folder, like):
    config = read_info(like, DELAY).config
    return write_folder(folder, DELAY, b"script", b"weights", training_of(like), config=config)


def test_the_script_and_the_weights_are_the_same_model(folder):
    inputs, predictor = stack_delay_rows(rows_of_every_length()), LocalPredictor(folder)
    assert_allclose(predictor.predict([inputs])[0], run(load_model(folder), inputs), rtol=1e-4)
    assert re.fullmatch("[0-9a-f]{12}", predictor.model_version)
    assert sorted(path.name for path in folder.iterdir()) == sorted(FILES)


def test_reading_about_a_model_loads_no_torch(folder):
    code = (
        "import pathlib, sys; from duecast.models import folder, kinds;"
        "folder.read_info(pathlib.Path(sys.argv[1]), kinds.DELAY); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, folder], text=True) == "False\n"


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(DuecastError, match="absent is not a model folder"):
        LocalPredictor(tmp_path / "absent")


@pytest.mark.parametrize("name", ["model.pt", "weights.safetensors", "config.json"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:100])
    with pytest.raises(DuecastError, match=rf"damaged \({name}"):
        LocalPredictor(folder)


def test_a_missing_file_is_named(folder):
    (folder / "model.pt").unlink()
    with pytest.raises(DuecastError, match=r"model\.pt is missing"):
        LocalPredictor(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99, "config": 1}, "newer format 99"), ({"layout": {}}, "takes other inputs")],
)
def test_a_model_from_another_version_is_refused(folder, change, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(DuecastError, match=message):
        LocalPredictor(folder)


def test_a_model_replaces_a_model_and_leaves_nothing_else(folder, small_model):
    version = overwrite(folder, small_model).model_version
    assert (
        read_info(folder, DELAY).model_version
        == version
        != read_info(small_model, DELAY).model_version
    )
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_nothing_but_a_model_is_replaced(folder, small_model, target):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(DuecastError, match="something other than a model"):
        overwrite(folder / target, small_model)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_write_keeps_the_old_model(folder, small_model, monkeypatch):
    rename = Path.rename

    def fail_on_the_new(path, target):
        if path.name == "new":
            raise OSError("disk error")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_on_the_new)
    with pytest.raises(OSError, match="disk error"):
        overwrite(folder, small_model)
    assert read_info(folder, DELAY) == read_info(small_model, DELAY)
