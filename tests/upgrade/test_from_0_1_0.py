"""All that 0.1.0 stored opens whole. `make upgrade RECORD=1` has it write the fixture again."""

import json
import tarfile
from contextlib import closing

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from duecast.cli.main import app
from duecast.config import Settings
from duecast.deploy.stack import Ports, Stack
from duecast.engine.embedded import CallbackPublisher, replay
from duecast.inference.export import load_model
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_in_order
from duecast.ledger.read import read_ledger
from duecast.models.delay.info import DELAY
from duecast.models.fraud.info import FRAUD
from duecast.models.fraud.train import load_encoder
from duecast.queries.output_index import OutputIndex
from duecast.queries.service import open_queries
from duecast.state.format import ACCOUNT_FORMAT
from duecast.state.sqlite import SqliteStore
from tests.models.delay.histories import run
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw
from tests.support.servers import Deployment
from tests.upgrade import snapshot
from tests.upgrade.checks import FIXTURE, check_upgrade


@pytest.fixture
def written(tmp_path):
    with tarfile.open(FIXTURE) as packed:
        packed.extractall(tmp_path / "written")
    return tmp_path / "written"


def test_its_model_gives_the_scores_that_it_gave(written):
    command = ["score", written / "simulated-ledger.csv", "--model", written / "model"]
    assert (
        CliRunner().invoke(app, map(str, [*command, "--out", written / "now.csv"])).exit_code == 0
    )
    now, then = (pl.read_csv(written / name) for name in ("now.csv", "scores.csv"))
    kept = pl.exclude("reasons", "status")
    as_then = now.with_columns(score="trust_scf_score").select(then.columns)
    assert_frame_equal(as_then.select(kept), then.select(kept), abs_tol=1e-5)
    assert (
        now.filter(status="current")["score"].mean() > now.filter(status="default")["score"].max()
    )


def test_its_weights_encoder_and_priors_load(written):
    inputs = DELAY.trials(None)[1].inputs
    [scripted] = LocalPredictor(written / "model").predict([inputs])
    assert run(load_model(written / "model"), inputs) == pytest.approx(scripted, rel=1e-3, abs=1e-5)
    fraud = LocalPredictor(written / "fraud-model", FRAUD)
    FRAUD.try_out(fraud.predict, fraud.info)
    assert load_encoder(written / "encoder").config == fraud.info.config.encoder
    cohort = json.loads((written / "priors.json").read_text())["cohorts"][0]
    priors = Settings(kickstart=written / "priors.json").priors
    assert priors.score({"sector": cohort["values"][0]}) == cohort["score"]


def test_its_embedded_store_gives_the_explanations_that_it_gave(written):
    stored = (written / "accounts.sqlite").read_bytes()
    with open_queries(store=written / "accounts.sqlite", model=written / "model") as queries:
        for then in map(json.loads, (written / "explanations.jsonl").open()):
            now = queries.explain(then["user_id"]).model_dump(mode="json")
            assert now["trust_scf_score"] == then["score"]
            for name in ("open_amount", "open_count", "transaction_count", "as_of"):
                assert now[name] == then[name]
    with closing(OutputIndex(UTC_CALENDAR, written / "published.sqlite", read_only=True)) as index:
        assert sum(sum(band.users.values()) for band in index.distribution().bands) == 50
    assert (written / "accounts.sqlite").read_bytes() == stored


def test_its_embedded_store_knows_every_event_and_takes_new_ones(written):
    events, updates = list(events_in_order(read_ledger(written / "simulated-ledger.csv"))), []
    user_id, next_day = events[-1].user_id, UTC_CALENDAR.day_at(events[-1].at_us) - DAY_ZERO
    publisher = CallbackPublisher(lambda _, records: updates.extend(records))
    with closing(SqliteStore(written / "accounts.sqlite")) as store:
        again = [*events, draw("new", next_day + 0.99, user=user_id)]
        replay(again, LocalPredictor(written / "model"), publisher, Settings(), store)
        assert {each["transaction_id"] for each in updates if each["cause"] != "clock"} == {"new"}
        assert {stored[0] for _, stored in store.scan()} == {ACCOUNT_FORMAT}


@pytest.mark.servers
def test_half_a_book_on_it_and_the_rest_after_an_upgrade(written, tmp_path):
    stack = Stack(tmp_path / "stack", Ports.free())
    try:
        snapshot.start_with_repository(stack, written)
        with closing(Deployment(stack.ports)) as deployment:
            snapshot.restore(deployment, written)
            assert check_upgrade(deployment, stack, written)["users"] == 60
    finally:
        stack.down(wipe=True)
