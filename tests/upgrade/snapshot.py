"""Copies a deployment's topics, offsets and keyspace to files and back, byte for byte."""

import shutil
import tarfile
from contextlib import closing

import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition

from duecast.schemas import INPUTS, TOPICS
from duecast.schemas.records import FraudReport, Repayment, Transaction, record_of
from duecast.state.cassandra_schema import make_cluster
from duecast.streams.kafka import Topics
from duecast.streams.reader import read_topic

_KINDS = Transaction, Repayment, FraudReport


def pack_events(events):
    records = list(map(record_of, events))
    return msgspec.json.encode([[r for r in records if isinstance(r, kind)] for kind in _KINDS])


def unpack_events(path):
    kinds = tuple[list[Transaction], list[Repayment], list[FraudReport]]
    return [
        r.to_event() for some in msgspec.json.decode(path.read_bytes(), type=kinds) for r in some
    ]


def pack_folder(folder, archive):
    def anonymous(entry):
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(folder, ".", filter=anonymous)


def start_with_repository(stack, folder):
    """Triton loads the release's repository as it starts."""
    stack.up()
    stack.triton.stop()
    shutil.copytree(folder / "repository", stack.model_repository, dirs_exist_ok=True)
    stack.up()


def save(deployment, folder):
    settings, keyspace = deployment.settings, deployment.settings.cassandra_keyspace
    records = [
        (topic, each.partition(), each.key(), each.value(), each.headers())
        for topic in TOPICS
        for each in read_topic(settings, topic, drain=True)
    ]
    with _group(settings) as group:
        inputs = [(topic, part) for topic in INPUTS for part in range(settings.partitions)]
        named = [TopicPartition(settings.topic_prefix + topic, part) for topic, part in inputs]
        offsets = [
            (*at, now.offset) for at, now in zip(inputs, group.committed(named, 30), strict=True)
        ]
    tables = {}
    with make_cluster(settings) as cluster:
        session = cluster.connect(keyspace)
        for name, table in cluster.metadata.keyspaces[keyspace].tables.items():
            cells = table.columns.keys() - {column.name for column in table.primary_key}
            rows = [row for (row,) in session.execute(f"SELECT JSON * FROM {name}")]
            stamp = f"WRITETIME({min(cells)})" if cells else "(bigint)1"
            stamps = [each for (each,) in session.execute(f"SELECT {stamp} FROM {name}")]
            definition = table.as_cql_query().replace(f"{keyspace}.", "")
            tables[name] = definition, list(zip(rows, stamps, strict=True))
    (folder / "servers.msgpack").write_bytes(msgspec.msgpack.encode((records, offsets, tables)))


def restore(deployment, folder):
    settings, keyspace = deployment.settings, deployment.settings.cassandra_keyspace
    records, offsets, tables = msgspec.msgpack.decode((folder / "servers.msgpack").read_bytes())
    topics = Topics(settings)
    topics.ensure()
    producer = Producer({"bootstrap.servers": settings.kafka_servers, "enable.idempotence": True})
    for topic, partition, key, value, headers in records:
        producer.produce(topics.name(topic), value, key, partition, headers=dict(headers or ()))
    assert producer.flush(60) == 0
    with _group(settings) as group:
        committed = [TopicPartition(topics.name(t), p, at) for t, p, at in offsets if at >= 0]
        group.commit(offsets=committed, asynchronous=False)
    with make_cluster(settings) as cluster:
        session = cluster.connect()
        replication = "{'class': 'NetworkTopologyStrategy', 'replication_factor': 1}"
        session.execute(f"CREATE KEYSPACE {keyspace} WITH replication = {replication}")
        session.set_keyspace(keyspace)
        for name, (definition, rows) in tables.items():
            session.execute(definition)
            for row in rows:
                session.execute(f"INSERT INTO {name} JSON %s USING TIMESTAMP %s", row)


def _group(settings):
    return closing(
        Consumer({"bootstrap.servers": settings.kafka_servers, "group.id": settings.group})
    )
