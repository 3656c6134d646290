"""Accounts that do not match the log are never scored from, and each refusal names its way out."""

import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic

from duecast.inference.pointer import read_pointer
from duecast.models.delay.info import DELAY
from duecast.models.folder import read_info
from duecast.models.fraud.info import FRAUD
from duecast.schemas import REPAYMENTS, SCORES, TRANSACTIONS
from duecast.state.cassandra import CassandraStore
from duecast.streams.kafka import Topics
from tests.conftest import train_on_simulated
from tests.support.events import START, draw, repay
from tests.support.servers import Deployment, wait_for

pytestmark = pytest.mark.servers
TODAY = (datetime.now(UTC) - START).days


def refusal(deployment, *command, **options):
    failed = deployment.run(*command or ("worker", "--drain"), check=False, **options)
    assert failed.returncode == 1
    return failed.stderr.splitlines()[-1]


def ends_of(topics, topic):
    ends = topics.end_offsets([(topics.name(topic), part) for part in range(3)])
    return [TopicPartition(*at, end) for at, end in ends.items()]


def test_a_rebuild_keeps_erasures_models_sequences_and_warnings(
    deployment, servers, small_model, fraud_model, tmp_path
):
    newer = train_on_simulated(tmp_path, users=150, max_epochs=1)
    for model in (newer, fraud_model):
        deployment.run("model", "promote", model, "--repository", servers.model_repository)
    try:
        deployment.publish(draw("a", TODAY - 200, user=user) for user in ("late", "gone", "cured"))
        deployment.run("worker", "--drain")
        deployment.run("erase", "gone")
        deployment.run("worker", "--drain")
        before, warnings = deployment.latest(), deployment.read("early-warning")
        published = deployment.read(SCORES)
        with closing(CassandraStore(deployment.settings)) as store:
            serving = [read_pointer(store, kind).serving for kind in (DELAY, FRAUD)]
            store._session.execute(f"TRUNCATE {deployment.options['cassandra_keyspace']}.accounts")
        assert "are gone: run `duecast rebuild`" in refusal(deployment)

        deployment.options["cassandra_keyspace"] += "_new"
        assert "holds no accounts" in refusal(deployment)
        deployment.publish([repay("a", TODAY, user="cured")])
        deployment.run("rebuild")
        with closing(CassandraStore(deployment.settings)) as store:
            assert [read_pointer(store, kind).serving for kind in (DELAY, FRAUD)] == serving
    finally:
        deployment.run(
            "model", "promote", small_model, "--force", "--repository", servers.model_repository
        )
        deployment.run("model", "rollback", "--fraud")
        servers.triton.retire_all_but({read_info(small_model, DELAY).model_version})

    assert "gone" not in {u["user_id"] for u in deployment.read(SCORES) if u not in published}
    after = deployment.latest()
    assert after["late"]["sequence"] > before["late"]["sequence"]
    for name in ("score", "status", "active_warning_ids", "model_version"):
        assert after["late"][name] == before["late"][name]
    new = [
        w for w in deployment.read("early-warning") if w not in warnings and w["kind"] != "fraud"
    ]
    assert {(w["user_id"], w["state"]) for w in new} == {("cured", "cleared")}
    ended = set(before["cured"]["active_warning_ids"]) - set(after["cured"]["active_warning_ids"])
    assert {w["warning_id"] for w in new} == ended
    assert len(ended) >= 4
    assert "holds accounts" in refusal(deployment, "rebuild")


def test_two_deployments_cannot_share_a_keyspace(deployment, servers):
    deployment.publish([draw("a", 0)])
    deployment.drain()
    keyspace = deployment.options["cassandra_keyspace"]
    with closing(Deployment(servers.ports, cassandra_keyspace=keyspace)) as other:
        assert f"belongs to group {deployment.options['group']}" in refusal(other)


def test_records_deleted_unread_stop_the_worker_but_skipped_offsets_lose_nothing(deployment):
    topics = Topics(deployment.settings)
    deployment.publish([draw("a", 0)])
    deployment.drain()
    deployment.publish([draw("b", 0)])
    group = ConsumerGroupTopicPartitions(deployment.options["group"], ends_of(topics, TRANSACTIONS))
    for done in topics.admin.alter_consumer_group_offsets([group]).values():
        done.result()
    deployment.drain()
    assert deployment.latest()["u"]["open_amount"] == 200

    deployment.publish([draw("c", 0)])
    for done in topics.admin.delete_records(ends_of(topics, TRANSACTIONS)).values():
        done.result()
    assert "1 records of partition" in refusal(deployment)
    assert "--accept-loss" in refusal(deployment, "rebuild", cassandra_keyspace="unused")
    deployment.run("rebind")
    deployment.publish([draw("c", 0)])
    deployment.drain()
    assert deployment.latest()["u"]["open_amount"] == 300


def test_a_topic_that_is_made_again_stops_a_running_worker(deployment, tmp_path):
    topics = Topics(deployment.settings)
    deployment.publish([draw("a", 0), repay("a", 1, 10)])
    with (tmp_path / "log").open("w") as log:
        worker = deployment.start_worker("--clock", "events", log=log)
    wait_for(lambda: deployment.latest().get("u", {}).get("open_amount") == 90)
    time.sleep(1)
    [deleted] = topics.admin.delete_topics([topics.name(REPAYMENTS)]).values()
    deleted.result()
    time.sleep(1)
    topics.ensure()
    assert worker.wait(60) == 1
    assert "`duecast rebind`" in (tmp_path / "log").read_text().splitlines()[-1]
    deployment.publish([repay("a", 2, 20, id="second")])
    deployment.run("rebind")
    deployment.drain()
    assert deployment.latest()["u"]["open_amount"] == 70


def test_an_existing_topic_of_scores_is_compacted_no_sooner_than_it_was_deleted(deployment):
    topics, week = Topics(deployment.settings), str(7 * 86_400_000)
    wanted = NewTopic(topics.name(SCORES), 3, config={"retention.ms": week})
    topics.admin.create_topics([wanted])[wanted.topic].result()
    deployment.drain()
    [described] = topics.admin.describe_configs([ConfigResource("topic", wanted.topic)]).values()
    names = "cleanup.policy", "min.compaction.lag.ms", "delete.retention.ms"
    assert [described.result()[name].value for name in names] == ["compact", week, week]
