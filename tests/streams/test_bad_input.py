import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from msgspec.structs import asdict

from duecast.schemas import TRANSACTIONS, schema_of
from duecast.schemas.codec import Codec, single_object_header
from duecast.schemas.records import record_of
from duecast.streams.kafka import Topics
from tests.support.events import START, draw

pytestmark = pytest.mark.servers


@pytest.fixture
def topic(deployment):
    deployment.options["output_form"] = "avro"
    topics = Topics(deployment.settings)
    topics.ensure()
    return topics.name(TRANSACTIONS)


def encoded(deployment, event, **changes):
    return Codec(deployment.settings).encode(TRANSACTIONS, [asdict(record_of(event)) | changes])[0]


def send(deployment, topic, *values, **where):
    producer = Producer({"bootstrap.servers": deployment.settings.kafka_servers})
    for value in values:
        producer.produce(topic, value, **where)
    assert producer.flush(30) == 0


def test_refused_records_keep_their_bytes_and_the_stream_goes_on(deployment, topic):
    far_ahead = (datetime.now(UTC) - START).days + 4000
    bad = {
        b"\xff\xfe": "neither Avro nor JSON",
        encoded(deployment, draw("x", 0), user_id=""): "user_id is empty",
        encoded(deployment, draw("x", 0), amount=Decimal(-100)): "not positive",
        encoded(deployment, draw("x", far_ahead)): "in the future",
        encoded(deployment, draw("a", 0, 999)): "different content",
        b"x" * 100_000: "over 65,536 bytes",
    }
    first, last = encoded(deployment, draw("a", 0)), encoded(deployment, draw("b", 1))
    send(deployment, topic, first, *bad, None, last, key="u")
    deployment.drain()

    reasons = {letter["value"]: letter["reason"] for letter in deployment.read("dead-letter")}
    assert reasons.pop(None) == "the record is empty"
    assert reasons.keys() == bad.keys()
    assert all(bad[value] in reason for value, reason in reasons.items())
    scores = deployment.read("score-updated")
    assert [(s["transaction_id"], s["status"]) for s in scores] == [
        ("a", "current"),
        ("b", "current"),
    ]


def test_wrong_partitions_and_aborted_transactions_leave_one_right_account(deployment, topic):
    for partition in range(3):
        value = encoded(deployment, draw(f"t{partition}", 0))
        send(deployment, topic, value, partition=partition, key=["u", None, "wrong"][partition])
    options = {"bootstrap.servers": deployment.settings.kafka_servers, "transactional.id": topic}
    producer = Producer(options | {"partitioner": "murmur2"})
    producer.init_transactions(60)
    for name, end in (
        ("kept", producer.commit_transaction),
        ("aborted", producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.produce(topic, encoded(deployment, draw(name, 1)), "u")
        producer.flush(30)
        end(30)
    deployment.drain()

    scores = deployment.read("score-updated")
    assert sorted(update["transaction_id"] for update in scores) == ["kept", "t0", "t1", "t2"]
    assert max(scores, key=lambda update: update["sequence"])["open_amount"] == 400


def test_a_dead_letter_is_scored_once_its_cause_is_fixed_and_it_is_replayed(
    deployment, topic, tmp_path
):
    renamed = {**schema_of(TRANSACTIONS), "namespace": "bank"}
    send(deployment, topic, single_object_header(renamed) + encoded(deployment, draw("a", 0))[10:])
    deployment.drain()
    letter = json.loads(deployment.run("dead-letters").stdout)
    assert "fingerprint" in letter["reason"]

    (tmp_path / "bank.avsc").write_text(json.dumps(renamed))
    assert "Replayed 1" in deployment.run("dead-letters", "replay", letter["id"]).stdout
    deployment.drain(writer_schemas=tmp_path)
    assert [update["transaction_id"] for update in deployment.read("score-updated")] == ["a"]


def test_a_flood_stops_the_worker_and_skips_nothing(deployment, topic):
    send(deployment, topic, *[b"junk"] * 50, encoded(deployment, draw("a", 0)), key="u")
    stopped = deployment.drain(check=False, max_dead_letters=20)
    assert stopped.returncode == 1
    assert "21 of the last 10,000 records were refused" in stopped.stderr.splitlines()[-1]
    deployment.drain()
    assert len({letter["id"] for letter in deployment.read("dead-letter")}) == 50
    assert len(deployment.read("score-updated")) == 1
