"""Changing models on the real Triton and Cassandra."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
from typer.testing import CliRunner

from duecast.cli.models import app
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.core.units import DAY_US
from duecast.errors import DuecastError
from duecast.inference.pointer import Pointer, read_pointer
from duecast.inference.promoted import PromotedModel
from duecast.inference.repository import add_to_repository
from duecast.ledger.events import events_in_order
from duecast.ledger.simulate import simulate_book
from duecast.lifecycle.models import open_models
from duecast.models.delay.info import DELAY
from duecast.models.delay.inputs import stack_delay_rows
from duecast.models.folder import SCRIPT_FILE, read_info, write_folder
from duecast.models.fraud.info import FRAUD
from duecast.models.kind import LAYOUT_PARAMETER, ModelKind
from duecast.models.score.scorecard import Scorecard
from tests.support.engine import FormulaPredictor
from tests.support.models import training_of
from tests.support.servers import wait_for

ROW = delay_row(CreditProfile(), 20_000 * DAY_US)


@pytest.fixture
def twin(small_model, tmp_path):
    """Makes a copy of `small_model` with a version of its own."""

    def make(name, script=None, scorecard=None):
        script, own = (
            script or (small_model / SCRIPT_FILE).read_bytes(),
            read_info(small_model, DELAY),
        )
        info = write_folder(
            tmp_path / name,
            DELAY,
            script,
            name.encode(),
            training_of(small_model),
            config=own.config,
            scorecard=scorecard or own.scorecard,
        )
        return str(tmp_path / name), info.model_version

    return make


@pytest.fixture
def models(deployment, store):
    with open_models(deployment.settings) as models:
        yield models


def answering(model):
    model.predict([stack_delay_rows([ROW])])
    return model.model_version


def loaded(models):
    return {each.version for each in models.listed() if each.loaded}


@pytest.mark.servers
def test_readers_follow_the_pointer_through_races_and_restarts(
    servers, deployment, store, models, small_model, twin, monkeypatch
):
    first = read_info(small_model, DELAY).model_version
    folders = dict(map(reversed, (twin("a"), twin("b"))))
    with closing(PromotedModel(deployment.settings, store)) as model:
        assert answering(model) == first
        with ThreadPoolExecutor() as pool:
            list(pool.map(models.promote, folders.values()))
        pointer = read_pointer(store, DELAY)
        assert pointer.versions == set(folders)
        wait_for(lambda: loaded(models) == set(folders))
        _, old = model._pointers._latest
        model._pointers._latest = time.monotonic(), old  # gone before it looks
        assert answering(model) == pointer.serving

    servers.triton.kill()
    servers.up()
    assert loaded(models) == set(folders)
    monkeypatch.setattr("duecast.inference.pointer.REREAD_SECONDS", 0)
    with closing(PromotedModel(deployment.settings, store)) as model:
        assert answering(model) == pointer.serving
        models.shadow(pointer.previous)
        assert answering(model) == pointer.serving
        assert [each.model_version for each in model.shadow_forecasts([ROW])] == [pointer.previous]

        servers.up(Path(folders[pointer.previous]))
        assert read_pointer(store, DELAY) == Pointer(pointer.previous, previous=pointer.serving)
        assert answering(model) == pointer.previous
        assert models.rollback() == Pointer(pointer.serving)
        assert answering(model) == pointer.serving

        store.query(
            "UPDATE facts SET value = ? WHERE name = ? IF EXISTS",
            Pointer(pointer.serving, shadow="gone").to_text(),
            DELAY.pointer_fact,
        )
        assert (answering(model), model.shadow_version) == (pointer.serving, "gone")
        assert (model.shadow_forecasts([ROW]), answering(model)) == ([], pointer.serving)


@pytest.mark.servers
def test_what_is_refused_changes_nothing(servers, models, small_model, twin, monkeypatch):
    first = read_info(small_model, DELAY).model_version
    older, older_version = twin("older")
    with monkeypatch.context() as patches:
        patches.setattr(ModelKind, "layout_digest", "of an older duecast")
        add_to_repository(Path(older), servers.model_repository, "python")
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
        assert read_pointer(models.store, DELAY) == Pointer(first)
    wait_for(lambda: loaded(models) == {first})
    kept = {path.name for path in servers.model_repository.glob(DELAY.triton_name("*"))}
    assert kept == {DELAY.triton_name(first), DELAY.triton_name(older_version)}


@pytest.mark.parametrize("spoil", [lambda x: x * float("nan"), lambda x: x[:, :, :2]])
def test_the_trial_run_refuses_unusable_answers(spoil):
    class Spoilt(FormulaPredictor):
        def predict(self, batches):
            return [spoil(each) for each in super().predict(batches)]

    DELAY.try_out(FormulaPredictor().predict, None)
    with pytest.raises(DuecastError, match="unusable answers"):
        DELAY.try_out(Spoilt().predict, None)


@pytest.mark.parametrize("backend", ["python", "libtorch"])
@pytest.mark.parametrize("kind", [DELAY, FRAUD], ids=["delay", "fraud"])
def test_an_export_tells_triton_its_layout(small_model, fraud_model, tmp_path, backend, kind):
    model = small_model if kind is DELAY else fraud_model
    arguments = ["export", str(model), "--repository", str(tmp_path), "--backend", backend]
    for _ in range(2):
        assert CliRunner().invoke(app, arguments).exit_code == 0
    [path] = tmp_path.glob("*/config.pbtxt")
    config = text_format.Parse(path.read_text(), ModelConfig())
    assert config.parameters[LAYOUT_PARAMETER].string_value == kind.layout_digest


@pytest.mark.servers
def test_a_fraud_model_is_checked_promoted_and_rolled_back_as_a_delay_model_is(
    servers, models, fraud_model, tmp_path
):
    def twin(name, script=(fraud_model / SCRIPT_FILE).read_bytes()):  # noqa: B008
        info = read_info(fraud_model, FRAUD)
        own = {key: getattr(info, key) for key in ("fields", "config", "score_quantiles")}
        made = write_folder(tmp_path / name, FRAUD, script, name.encode(), {}, **own)
        return str(tmp_path / name), made.model_version

    def ready():
        return FRAUD.versions_in(models.triton.ready_models()) & {first, second}

    (first_folder, first), (second_folder, second) = twin("first"), twin("second")
    with pytest.raises(DuecastError, match="was refused"):
        models.promote(twin("broken", b"not TorchScript")[0])
    with pytest.raises(DuecastError, match="only a delay model can shadow"):
        models.shadow(first_folder)
    assert read_pointer(models.store, FRAUD) is None

    models.promote(first_folder)
    assert models.promote(second_folder) == Pointer(second, previous=first)
    assert models.promote(first) == Pointer(first, previous=second)
    assert models.rollback(FRAUD) == Pointer(second)
    wait_for(lambda: ready() == {second})
    assert models.rollback(FRAUD) is read_pointer(models.store, FRAUD) is None
    wait_for(lambda: not ready())
    with pytest.raises(DuecastError, match="no fraud model is serving"):
        models.rollback(FRAUD)


@pytest.mark.servers
def test_a_model_whose_score_is_worse_is_promoted_only_by_force(
    deployment, store, models, small_model, twin
):
    deployment.publish(events_in_order(simulate_book(200, seed=4, days=300)))
    deployment.drain()
    own = read_info(small_model, DELAY)
    weights = own.scorecard.weights
    blind = Scorecard.of(own.scorecard.usual, weights._replace(votes=weights.votes * 0))
    folder, version = twin("blind", scorecard=blind)

    with pytest.raises(DuecastError, match="its score is worse than the serving one: Gini"):
        models.promote(folder)
    assert loaded(models) == {own.model_version}
    models.promote(folder, force=True)
    with closing(PromotedModel(deployment.settings, store)) as model:
        assert (answering(model), model.scorecard) == (version, blind)
    assert models.promote(str(small_model)).serving == own.model_version


@pytest.mark.servers
def test_a_replica_that_missed_a_promotion_loads_the_model_itself(deployment, models, twin):
    folder, version = twin("elsewhere")
    with closing(PromotedModel(deployment.settings, models.store)) as running:
        before = answering(running)
        add_to_repository(Path(folder), models.local_repository, "python")
        models.store.set_fact(DELAY.pointer_fact, Pointer(version, before).to_text())
        wait_for(lambda: answering(running) == version)
    models.triton.unload(DELAY.triton_name(version))
    wait_for(lambda: version not in loaded(models))
    with closing(PromotedModel(deployment.settings, models.store)) as started:
        assert answering(started) == version


@pytest.mark.servers
def test_a_worker_refuses_a_model_that_takes_other_inputs(deployment, models, monkeypatch):
    monkeypatch.setattr(ModelKind, "layout_digest", "another")
    with pytest.raises(DuecastError, match="takes other inputs"):
        PromotedModel(deployment.settings, models.store)


@pytest.mark.servers
def test_an_exported_fraud_model_is_checked_and_promoted_by_version(models, fraud_model, tmp_path):
    damaged = shutil.copytree(fraud_model, tmp_path / "damaged")
    (damaged / SCRIPT_FILE).write_bytes(b"cut short")
    with pytest.raises(DuecastError, match="damaged"):
        add_to_repository(damaged, models.local_repository, "python")
    name = add_to_repository(fraud_model, models.local_repository, "python")
    assert FRAUD.triton_name(models.promote(name.removeprefix("fraud-")).serving) == name
    models.rollback(FRAUD)
    wait_for(lambda: name not in models.triton.ready_models())
