import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from msgspec.structs import asdict

from duecast.queries.service import open_queries
from duecast.schemas import REPAYMENTS, TRANSACTIONS, schema_of
from duecast.schemas.codec import Codec, single_object_header
from duecast.schemas.records import record_of
from duecast.streams.kafka import Topics
from tests.support.events import START, draw, repay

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
    assert [(s["cause"], s["status"], s["incomplete"]) for s in scores] == [
        ("transaction", "current", False),
        ("refusal", "current", True),
        ("transaction", "current", True),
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
    assert deployment.run("dead-letters").stdout == ""
    assert [update["transaction_id"] for update in deployment.read("score-updated")] == ["a"]


def test_a_flood_and_its_replay_stop_nobody(deployment, topic):
    send(deployment, topic, *(b"junk %d" % n for n in range(3000)), bytes(900_000), key="bad")
    deployment.publish([draw("a", 0)])
    deployment.drain()
    assert "Replayed 3,001" in deployment.run("dead-letters", "replay").stdout
    deployment.publish([draw("b", 1)])
    deployment.drain()
    assert len(deployment.run("dead-letters").stdout.splitlines()) == 3001
    updates = deployment.read("score-updated")
    assert [(u["transaction_id"], u["incomplete"]) for u in updates] == [("a", False), ("b", False)]


def test_a_user_is_incomplete_until_the_record_is_sent_again_replayed_or_dismissed(
    deployment, topic, tmp_path
):
    users, topic = ("again", "dismissed", "replayed"), topic.replace(TRANSACTIONS, REPAYMENTS)
    deployment.publish(draw("a", 0, user=user) for user in (*users, "sound"))
    renamed = {**schema_of(REPAYMENTS), "namespace": "bank"}
    [paid] = Codec(deployment.settings).encode(
        REPAYMENTS, [record_of(repay("a", 9, user="replayed"))]
    )
    misnamed = {"repayment_id": "a/payment", "transaction_id": "a", "user_id": "again"}
    misnamed |= {"settled_at": "2024-01-10T00:00:00Z", "amount_paid": 100}
    for partition in range(3):  # with no key, and on any partition
        send(deployment, topic, json.dumps(misnamed), partition=partition)
    send(deployment, topic, b"\xff", key="dismissed")
    send(deployment, topic, single_object_header(renamed) + paid[10:], key="replayed")
    deployment.drain()
    deployment.publish([draw("late", 40, user="clock")])
    deployment.drain()
    assert {user for user, u in deployment.latest().items() if u["incomplete"]} == set(users)
    warned = [w for w in deployment.read("early-warning") if w["kind"] == "past_due"]
    assert {w["user_id"]: w["incomplete"] for w in warned} == {"sound": False} | dict.fromkeys(
        users, True
    )
    with open_queries(deployment.settings) as queries:
        assert [queries.score(user).incomplete for user in ("again", "sound")] == [True, False]

    (tmp_path / "bank.avsc").write_text(json.dumps(renamed))
    deployment.publish([repay("a", 9, user="again")])
    assert (
        "nothing was changed"
        in deployment.run("dead-letters", "dismiss", "typo", check=False).stderr
    )
    deployment.run("dead-letters", "dismiss", "--user", "dismissed")
    deployment.run("dead-letters", "replay", "--user", "replayed")
    deployment.drain(writer_schemas=tmp_path)
    latest = deployment.latest()
    assert [(latest[u]["incomplete"], latest[u]["open_amount"]) for u in users] == [
        (False, 0),
        (False, 100),
        (False, 0),
    ]
    assert deployment.run("dead-letters").stdout == ""
