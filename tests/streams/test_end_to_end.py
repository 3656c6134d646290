"""The commands, on real Kafka, Cassandra and Triton."""

import json
import subprocess
from contextlib import closing
from decimal import Decimal

import pytest

from duecast.config import Settings
from duecast.deploy.stack import java, kafka_classpath
from duecast.engine.embedded import CallbackPublisher, replay
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_in_order
from duecast.ledger.simulate import simulate_book
from duecast.ledger.write import write_csv
from duecast.state.accounts import full_history, load_account
from duecast.state.cassandra import CassandraStore
from duecast.state.sqlite import SqliteStore
from duecast.streams.kafka import Topics
from duecast.streams.reader import read_topic
from tests.support.events import UTC_CALENDAR

pytestmark = pytest.mark.servers


def test_a_ledger_through_the_servers_equals_the_embedded_engine(deployment, small_model, tmp_path):
    ledger = simulate_book(150, seed=5, days=365, mean_transactions=25)
    write_csv(ledger, tmp_path / "ledger.csv")
    deployment.run("publish", tmp_path / "ledger.csv")
    deployment.drain(buffer_megabytes=1, cache_megabytes=1, batch_records=500)

    expected, embedded = {}, SqliteStore()

    def keep(_, records):
        expected.update((record["id"], record) for record in records)

    replay(
        events_in_order(ledger),
        LocalPredictor(small_model),
        CallbackPublisher(keep),
        Settings(),
        embedded,
    )
    lines = deployment.run("tail", "score-updated", "--drain").stdout.splitlines()
    updates = [json.loads(line) for line in lines]
    outcomes = deployment.read("retraining-outcomes")
    streamed = updates + outcomes + deployment.read("early-warning")
    assert sorted(record["id"] for record in streamed) == sorted(expected)
    for update in updates:
        twin = expected[update["id"]]
        assert (update["sequence"], Decimal(update["open_amount"])) == (
            twin["sequence"],
            twin["open_amount"],
        )
        for name in ("score", "status", "reasons"):
            assert update[name] == twin[name]
        assert update["p_delinquent"] == pytest.approx(twin["p_delinquent"], abs=2e-7)
        assert update["potential_risk"] == pytest.approx(twin["potential_risk"], abs=1e-5)
    assert {u["transaction_id"] for u in updates if u["predicted_delay"]} == set(
        ledger["transaction_id"]
    )
    assert all(outcome["predicted_delay"] for outcome in outcomes)

    with closing(CassandraStore(deployment.settings)) as store:
        for user_id in ledger["user_id"].unique():
            ours, theirs = (load_account(each, user_id, UTC_CALENDAR) for each in (store, embedded))
            assert ours.profile == theirs.profile
            assert full_history(store, ours)[0] == full_history(embedded, theirs)[0]

    deployment.run("publish", tmp_path / "ledger.csv")
    deployment.drain()
    assert len(deployment.read("score-updated")) == len(updates)


def test_records_from_kcat_and_javas_producer_are_scored(deployment):
    def line(user_id):
        fields = {"transaction_id": "t", "user_id": user_id, "amount": 12.5, "currency": "EUR"}
        return json.dumps({**fields, "created_at": "2024-01-01T09:00:00+01:00"}) + "\n"

    topics, broker = Topics(deployment.settings), deployment.settings.kafka_servers
    topics.ensure()
    topic, users = topics.name("transaction-created"), [f"java-{n}" for n in range(20)]
    producer = [java("kafka"), "-cp", kafka_classpath(), "org.apache.kafka.tools.ConsoleProducer"]
    producer += ["--bootstrap-server", broker, "--topic", topic, "--property", "parse.key=true"]
    keyed = "".join(f"{user}\t{line(user)}" for user in users)
    subprocess.run(producer, input=keyed, text=True, check=True, capture_output=True, timeout=120)
    kcat = ["kcat", "-P", "-b", broker, "-t", topic]
    subprocess.run(kcat, input=line("kcat"), text=True, check=True, timeout=60)
    deployment.drain()

    scored = {
        update["user_id"]: update["open_amount"] for update in deployment.read("score-updated")
    }
    assert scored == dict.fromkeys([*users, "kcat"], Decimal("12.5"))
    inputs, outputs = (
        sorted(
            (message.key(), message.partition())
            for message in read_topic(deployment.settings, name, drain=True)
            if message.key() and message.key().startswith(b"java")
        )
        for name in ("transaction-created", "score-updated")
    )
    assert inputs == outputs  # we partition as Java does, so nothing had to be sent on
