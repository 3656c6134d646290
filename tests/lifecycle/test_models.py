"""Changing models on the real Triton and Cassandra."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
from typer.testing import CliRunner

from duecast.cli.models import app
from duecast.core.book import Book
from duecast.core.view import stack_views, view_of
from duecast.errors import DuecastError
from duecast.inference import serving
from duecast.inference.repository import triton_name
from duecast.inference.serving import Pointer, ServingModel, read_pointer
from duecast.lifecycle import export
from duecast.lifecycle.models import open_models
from duecast.lifecycle.warm_up import warm_up
from duecast.model.folder import SCRIPT_FILE, read_info, read_training, write_folder
from tests.support.engine import FormulaPredictor
from tests.support.servers import wait_for

VIEW = view_of(Book(), 20_000)


@pytest.fixture
def twin(small_model, tmp_path):
    """Makes a copy of `small_model` with a version of its own."""

    def make(name, script=None):
        script = script or (small_model / SCRIPT_FILE).read_bytes()
        config, training = read_info(small_model).config, read_training(small_model)
        info = write_folder(tmp_path / name, config, script, name.encode(), training)
        return str(tmp_path / name), info.model_version

    return make


@pytest.fixture
def models(deployment, store):
    with open_models(deployment.settings) as models:
        yield models


def answering(model):
    model.predict([stack_views([VIEW])])
    return model.model_version


def loaded(models):
    return {each.version for each in models.listed() if each.loaded}


@pytest.mark.servers
def test_readers_follow_the_pointer_through_races_and_restarts(
    servers, deployment, store, models, small_model, twin, monkeypatch
):
    first = read_info(small_model).model_version
    folders = dict(map(reversed, (twin("a"), twin("b"))))
    with closing(ServingModel(deployment.settings, store)) as model:
        assert answering(model) == first
        with ThreadPoolExecutor() as pool:
            list(pool.map(models.promote, folders.values()))
        pointer = read_pointer(store)
        assert pointer.versions == set(folders)
        wait_for(lambda: loaded(models) == set(folders))
        monkeypatch.setattr(model, "_reread_at", float("inf"))  # its model is gone before it looks
        assert answering(model) == pointer.serving

    servers.triton.kill()
    servers.up()
    assert loaded(models) == set(folders)
    monkeypatch.setattr(serving, "REREAD_SECONDS", 0)
    with closing(ServingModel(deployment.settings, store)) as model:
        assert answering(model) == pointer.serving
        models.shadow(pointer.previous)
        assert answering(model) == pointer.serving
        assert [each.model_version for each in model.shadow_forecasts([VIEW])] == [pointer.previous]

        servers.up(Path(folders[pointer.previous]))
        assert read_pointer(store) == Pointer(pointer.previous, previous=pointer.serving)
        assert answering(model) == pointer.previous
        assert models.rollback() == Pointer(pointer.serving)
        assert answering(model) == pointer.serving

        store.query(
            "UPDATE facts SET value = ? WHERE name = ? IF EXISTS",
            Pointer(pointer.serving, shadow="gone").to_text(),
            serving.POINTER_FACT,
        )
        assert (answering(model), model.shadow_version) == (pointer.serving, "gone")
        assert (model.shadow_forecasts([VIEW]), model.shadow_version) == ([], None)


@pytest.mark.servers
def test_what_is_refused_changes_nothing(servers, models, small_model, twin, monkeypatch):
    first = read_info(small_model).model_version
    monkeypatch.setattr(export, "LAYOUT_DIGEST", "of an older duecast")
    older, older_version = twin("older")
    export.export_model(Path(older), servers.model_repository, "python")
    for attempt, message in (
        (lambda: models.promote(twin("broken", b"not TorchScript")[0]), "was refused"),
        (lambda: models.promote(older_version), "takes other inputs"),
        (lambda: models.promote("0123456789ab"), "neither a model folder nor a version"),
        (lambda: replace(models, local_repository=None).shadow(twin("far")[0]), "--repository"),
        (lambda: models.shadow(first), "cannot be the shadow"),
        (models.rollback, "no previous model"),
    ):
        with pytest.raises(DuecastError, match=message):
            attempt()
        assert read_pointer(models.store) == Pointer(first)
    wait_for(lambda: loaded(models) == {first})
    kept = {path.name for path in servers.model_repository.glob(triton_name("*"))}
    assert kept == {triton_name(first), triton_name(older_version)}


@pytest.mark.parametrize("spoil", [lambda x: x * float("nan"), lambda x: x[:, :, :2]])
def test_the_trial_run_refuses_unusable_answers(spoil):
    class Spoilt(FormulaPredictor):
        def predict(self, batches):
            return [spoil(each) for each in super().predict(batches)]

    warm_up(FormulaPredictor())
    with pytest.raises(DuecastError, match="unusable answers"):
        warm_up(Spoilt())


@pytest.mark.parametrize("backend", ["python", "libtorch"])
def test_an_export_tells_triton_its_layout(small_model, tmp_path, backend):
    arguments = ["export", str(small_model), "--repository", str(tmp_path), "--backend", backend]
    for _ in range(2):
        assert CliRunner().invoke(app, arguments).exit_code == 0
    [path] = tmp_path.glob("*/config.pbtxt")
    config = text_format.Parse(path.read_text(), ModelConfig())
    assert config.parameters[export.LAYOUT_PARAMETER].string_value == export.LAYOUT_DIGEST
