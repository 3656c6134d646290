"""History that arrives in any way, under either clock, raises no false alarm."""

import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from confluent_kafka import Producer

from duecast.core.events import TransactionCreated
from duecast.ledger.events import events_in_order
from duecast.ledger.simulate import simulate_book
from duecast.ledger.write import write_csv
from duecast.schemas import ACCOUNT_INPUTS
from duecast.schemas.codec import Codec
from duecast.schemas.records import record_of
from duecast.streams.kafka import Topics
from tests.support.events import START, draw
from tests.support.servers import wait_for

pytestmark = pytest.mark.servers
NOW = datetime.now(UTC)
LEDGER = simulate_book(80, seed=4, days=400, end=NOW.date() - timedelta(days=3))
EVENTS = list(events_in_order(LEDGER))


@pytest.fixture(scope="module")
def truth(tmp_path_factory, small_model):
    from typer.testing import CliRunner

    from duecast.cli.main import app

    folder = tmp_path_factory.mktemp("truth")
    write_csv(LEDGER, folder / "ledger.csv")
    command = ["score", folder / "ledger.csv", "--model", small_model, "--as-of", NOW.date()]
    CliRunner().invoke(app, map(str, [*command, "--out", folder / "scores.csv"]))
    return {row["user_id"]: row for row in pl.read_csv(folder / "scores.csv").to_dicts()}


def go_live(deployment, *clock):
    deployment.publish([draw("now", (NOW - START).days, user="live")])
    deployment.run("worker", "--drain", *clock)


def check_quiet_and_true(deployment, truth):
    latest = deployment.latest()
    for user_id, right in truth.items():
        got = latest[user_id]
        assert (got["score"], got["status"], got["incomplete"]) == (
            right["score"],
            right["status"],
            False,
        )
    assert {warning["state"] for warning in deployment.read("early-warning")} == {"raised"}
    assert {w["warning_id"] for w in deployment.read("early-warning")} == {
        each for update in latest.values() for each in update["active_warning_ids"]
    }
    ever_bad = LEDGER.filter(
        pl.col("settled_at").fill_null(NOW) - pl.col("due_at") > timedelta(days=90)
    )
    in_default = {
        u["user_id"] for u in deployment.read("score-updated") if u["status"] == "default"
    }
    assert in_default <= {
        *ever_bad["user_id"],
        *(u for u in truth if truth[u]["status"] == "default"),
    }


@pytest.mark.parametrize("clock", ["wall", "events"])
def test_all_invoices_and_then_all_payments_after_go_live(deployment, truth, clock):
    go_live(deployment, "--clock", clock)
    worker = deployment.start_worker("--clock", clock)
    deployment.publish(each for each in EVENTS if type(each) is TransactionCreated)
    wait_for(lambda: len(deployment.latest()) > len(truth))
    time.sleep(3)
    deployment.publish(each for each in EVENTS if type(each) is not TransactionCreated)
    if clock == "wall":
        wait_for(
            lambda: sum(u["cause"] == "clock" for u in deployment.latest().values()) >= len(truth)
        )
    worker.terminate()
    worker.wait(30)
    deployment.run("worker", "--drain", "--clock", clock)
    check_quiet_and_true(deployment, truth)


def test_a_producer_with_the_wrong_partitioner(deployment, truth):
    topics, codec = Topics(deployment.settings), Codec(deployment.settings)
    topics.ensure()
    producer = Producer({"bootstrap.servers": deployment.settings.kafka_servers})
    deployment.publish(each for each in EVENTS if type(each) is TransactionCreated)
    for event in (each for each in EVENTS if type(each) is not TransactionCreated):
        topic = ACCOUNT_INPUTS[event.identity[0]]
        producer.produce(
            topics.name(topic), codec.encode(topic, [record_of(event)])[0], event.user_id
        )
    assert producer.flush(30) == 0
    for worker in [deployment.start_worker("--drain") for _ in range(2)]:
        assert worker.wait(120) == 0
    check_quiet_and_true(deployment, truth)


def test_a_repartition_with_the_book_unread(deployment, truth):
    deployment.publish(EVENTS)
    deployment.run("repartition", 7)
    deployment.run("worker", "--drain")
    check_quiet_and_true(deployment, truth)
