"""An operator's changes to a running system: erasure, more partitions, and new bindings."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice

from confluent_kafka import murmur2
from confluent_kafka.admin import NewPartitions  # type: ignore[attr-defined]

from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.core.units import micros_of
from duecast.errors import DuecastError
from duecast.schemas import DECISIONS, EXPORTS, FRAUD_REPORTS, INPUTS, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.state.accounts import account_from
from duecast.state.cassandra import CassandraStore
from duecast.state.decisions import CassandraDecisions
from duecast.state.format import encode_erasure
from duecast.state.store import Changes
from duecast.streams.binding import Binder
from duecast.streams.kafka import Topics, kafka_outages
from duecast.streams.markers import ERASED
from duecast.streams.publisher import KafkaPublisher

ACCOUNTS_PER_SAVE = 10_000


def erase_user(settings: Settings, user_id: str) -> None:
    Topics(settings).ensure()
    with closing(CassandraStore(settings)) as store:
        # Erasure is for good, so a typing slip must not pass.
        if not (store.load([user_id]) or CassandraDecisions(store).everything(user_id)):
            raise DuecastError(f"there is no account for user {user_id!r}")
        store.erase(user_id, encode_erasure(micros_of(datetime.now(UTC))))
    publisher = KafkaPublisher(settings, Codec(settings))
    # The user's worker drops its copy on reading this, and tells consumers after its last output.
    for topic in (TRANSACTIONS, FRAUD_REPORTS):  # every worker reads the second
        publisher.send(topic, [(user_id, None)], headers={ERASED: b"1"})
    publisher.forget(user_id)  # in case no worker is running
    for topic in (EXPORTS, DECISIONS):
        publisher.send(topic, [(user_id, None)])
    publisher.confirm()


def repartition(settings: Settings, count: int) -> None:
    """Producers may go on. If it is interrupted, workers refuse to start until it is run again."""
    topics = Topics(settings)
    if TRANSACTIONS not in topics.partition_counts():
        raise DuecastError("the input topics do not exist yet: set DUECAST_PARTITIONS instead")
    counts = topics.create_missing()
    inputs = {topic: counts[topic] for topic in INPUTS}
    if count < max(inputs.values()):
        raise DuecastError(f"Kafka cannot go from {max(inputs.values())} partitions to fewer")
    _check_stopped(settings, topics)
    with closing(CassandraStore(settings)) as store:
        store.check_zone()
        store.set_fact("partitions", "that were being changed")
        if grown := [NewPartitions(topics.name(t), count) for t, n in inputs.items() if n < count]:
            with kafka_outages(settings):
                for created in topics.admin.create_partitions(grown).values():
                    created.result()
        _rebuild_alarms(store, count, Calendar(settings.zone))
        store.set_fact("partitions", str(count))


@contextmanager
def rebinding(settings: Settings) -> Iterator[Binder]:
    topics = Topics(settings)
    topics.ensure()
    _check_stopped(settings, topics)
    with closing(CassandraStore(settings)) as store:
        yield Binder(settings, topics, store)


def _check_stopped(settings: Settings, topics: Topics) -> None:
    """One that has just exited may stay in the group until its session ends."""
    deadline = time.monotonic() + settings.session_seconds + 2
    with kafka_outages(settings):
        while (
            topics.admin.describe_consumer_groups([settings.group])[settings.group].result().members
        ):
            if time.monotonic() > deadline:
                raise DuecastError("stop the workers first")
            time.sleep(0.5)


def _rebuild_alarms(store: CassandraStore, count: int, calendar: Calendar) -> None:
    # Users move between partitions, so every epoch must be above every earlier one.
    highest_epoch = max(store.epochs(range(count)).values(), default=0)
    claims = store.claim(range(count), above_epoch=highest_epoch)
    day = min((claim.day for claim in claims if claim.day), default=0)
    store.save([Changes(claim, day, rung=store.alarm_days(claim.partition)) for claim in claims])

    accounts = store.scan()
    while some := list(islice(accounts, ACCOUNTS_PER_SAVE)):
        changes = [Changes(claim, day, alarms=defaultdict(set)) for claim in claims]
        for user_id, stored in some:
            record = account_from(store, user_id, stored, calendar).record
            waits = record.has_unsent or record.warnings.withheld
            if wake_day := (day or record.day) if waits else record.wake_day:
                changes[murmur2(user_id.encode(), count)].alarms[wake_day].add(user_id)
        store.save(changes)
