"""Kafka client settings, and the topics as an administrator sees them."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewTopic,
    OffsetSpec,
)

from duecast.config import Settings, revealed
from duecast.errors import DuecastError, UnavailableError
from duecast.schemas import CLOSED_LETTERS, EXPORTS, INPUTS, SCORES, TOPICS, TRANSACTIONS, WARNINGS

Position = tuple[str, int]  # a topic's full name, and a partition
Offsets = dict[Position, int]

# Kafka's default of a week would lose input that waits out an outage, and the retraining record.
_KEEP_FOREVER = {"retention.ms": "-1"}
_LONGEST_MS = 2**63 - 1
_FORBIDDEN = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
)
TIMEOUTS_PER_ELECTION = 3  # by default Kafka takes over 9 seconds to replace a dead leader
FIRST_WAIT_SECONDS = 1.0  # for an answer. A dead broker gives none, and another may have taken over


def make_client[Client](
    kind: Callable[[Any], Client], settings: Settings, own: dict[str, Any]
) -> Client:
    """The guarantee rests on our `own` options, so a user's cannot replace them."""
    config = {
        "bootstrap.servers": settings.kafka_servers,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
        # A broker that hangs closes no connection, and tells nobody who leads in its place.
        "socket.timeout.ms": max(int(settings.timeout_seconds * 400), 1200),
        "socket.connection.setup.timeout.ms": max(int(settings.timeout_seconds * 400), 1000),
        "topic.metadata.refresh.interval.ms": 2000,
        "metadata.max.age.ms": 900_000,
        "logger": logging.getLogger("duecast.kafka"),
        **revealed(settings.kafka_options),
        **own,
    }
    try:
        return kind(config)
    except KafkaException as error:
        raise DuecastError(f"DUECAST_KAFKA_OPTIONS is not valid: {error.args[0].str()}") from None


def is_end(message: Message) -> bool:
    """Whether it marks the end of its partition. Raises any other error that it carries."""
    error = message.error()
    if error and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return bool(error)


def known_offsets(answers: Collection[TopicPartition]) -> Offsets:
    """A negative offset means that there is none."""
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return {(each.topic, each.partition): each.offset for each in answers if each.offset >= 0}


@contextmanager
def kafka_outages(settings: Settings) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        reason = error.args[0].str() if isinstance(error.args[0], KafkaError) else error
        raise UnavailableError(f"Kafka at {settings.kafka_servers} failed: {reason}") from None


class Topics:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._timeout = settings, settings.timeout_seconds
        self._errors: deque[KafkaError] = deque(maxlen=16)
        self.admin = make_client(AdminClient, settings, {"error_cb": self._errors.append})

    def name(self, topic: str) -> str:
        return self._settings.topic_prefix + topic

    def partition_counts(self) -> dict[str, int]:
        """Of those of our topics that exist."""
        with kafka_outages(self._settings):
            try:
                found = self.admin.list_topics(timeout=self._timeout).topics
            except KafkaException as error:
                self.admin.poll(0)  # the cause, such as a wrong password, comes by callback
                causes = [e for e in self._errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
                raise KafkaException(causes[-1] if causes else error.args[0]) from None
        return {t: len(found[self.name(t)].partitions) for t in TOPICS if self.name(t) in found}

    def ensure(self) -> int:
        """Create what is missing. Returns the number of partitions of the input topics."""
        counts = self.create_missing()
        if len({counts[topic] for topic in INPUTS}) > 1:
            found = ", ".join(f"{topic} has {counts[topic]}" for topic in INPUTS)
            raise DuecastError(f"partition counts differ ({found}): run `duecast repartition`")
        return counts[TRANSACTIONS]

    def create_missing(self) -> dict[str, int]:
        """Returns each topic's number of partitions."""
        counts, deadline = self.partition_counts(), time.monotonic() + self._timeout
        if missing := [topic for topic in TOPICS if topic not in counts]:
            count = max(counts.get(topic, 0) for topic in INPUTS) or self._settings.partitions
            self._create(missing, count)
        while len(counts) < len(TOPICS) or not all(counts.values()):
            if time.monotonic() > deadline:
                raise UnavailableError("Kafka has not finished creating the topics")
            time.sleep(0.1)
            counts = self.partition_counts()
        if SCORES in missing:
            with suppress(UnavailableError):  # each worker tries again, and says so if it fails
                self.compact_scores()
        return counts

    def end_offsets(self, positions: Collection[Position], end: str = "latest") -> Offsets:
        """Fresh from the brokers, so an answer also shows that they can be reached."""
        wanted = {TopicPartition(*position): getattr(OffsetSpec, end)() for position in positions}

        def ask(seconds: float) -> Offsets:
            level = IsolationLevel.READ_COMMITTED
            answers = self.admin.list_offsets(
                wanted, isolation_level=level, request_timeout=seconds
            )
            ends = {(at.topic, at.partition): each.result().offset for at, each in answers.items()}
            if min(ends.values()) < 0:  # which means that it is unknown
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return ends

        return self._patiently(ask) if wanted else {}

    def committed(self, positions: Collection[Position]) -> Offsets:
        """The workers' group's, where it has one."""
        wanted = [TopicPartition(*position) for position in positions]
        group = ConsumerGroupTopicPartitions(self._settings.group, wanted)

        def ask(seconds: float) -> Offsets:
            [answer] = self.admin.list_consumer_group_offsets(
                [group], request_timeout=seconds
            ).values()
            return known_offsets(answer.result().topic_partitions)

        return self._patiently(ask)

    def ids(self, topics: Collection[str]) -> dict[str, str]:
        """By full name."""
        names = TopicCollection(list(map(self.name, topics)))

        def ask(seconds: float) -> dict[str, str]:
            answers = self.admin.describe_topics(names, request_timeout=seconds)
            return {name: str(each.result().topic_id) for name, each in answers.items()}

        return self._patiently(ask)

    def compact_scores(self) -> None:
        """Keep each user's last score for ever, and every record for as long as retention would.

        A cleanup policy that was set on the topic is left as it is.
        """
        topic = ConfigResource(ConfigResource.Type.TOPIC, self.name(SCORES))

        def ask(seconds: float) -> None:
            config = self.admin.describe_configs([topic], request_timeout=seconds)[topic].result()
            if config["cleanup.policy"].source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value:
                return
            retention = int(config["retention.ms"].value)
            kept = str(retention if retention >= 0 else _LONGEST_MS // 2)
            wanted = {
                "cleanup.policy": "compact",
                "min.compaction.lag.ms": kept,
                "delete.retention.ms": kept,  # so that consumers hear of erasures
            }
            for name, value in wanted.items():
                entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
                topic.add_incremental_config(entry)
            self.admin.incremental_alter_configs([topic], request_timeout=seconds)[topic].result()

        self._patiently(ask)

    def have_lost_records(self, topics: Collection[str]) -> bool:
        """As to retention."""
        counts = self.partition_counts()
        positions = [(self.name(topic), part) for topic in topics for part in range(counts[topic])]
        return any(self.end_offsets(positions, end="earliest").values())

    def _patiently[Answer](self, ask: Callable[[float], Answer]) -> Answer:
        """A new topic has no leader for a moment, and nor has one whose broker died."""
        seconds, deadline = (
            FIRST_WAIT_SECONDS,
            time.monotonic() + TIMEOUTS_PER_ELECTION * self._timeout,
        )
        with kafka_outages(self._settings):
            while True:
                try:
                    return ask(seconds)
                except KafkaException as error:
                    if time.monotonic() > deadline or error.args[0].code() in _FORBIDDEN:
                        raise
                time.sleep(0.1)
                seconds = min(1.5 * seconds, self._timeout)
                with suppress(KafkaException):  # the client must learn the new leader
                    self.admin.list_topics(timeout=seconds)

    def _create(self, topics: list[str], partitions: int) -> None:
        with kafka_outages(self._settings):
            brokers = len(self.admin.list_topics(timeout=self._timeout).brokers)
            replicas = self._settings.replication_factor or min(3, brokers)
            wanted = []
            for topic in topics:
                config = {"min.insync.replicas": str(replicas // 2 + 1)}
                if topic in (EXPORTS, CLOSED_LETTERS):
                    config["cleanup.policy"] = "compact"
                elif topic not in (SCORES, WARNINGS):
                    config |= _KEEP_FOREVER
                wanted.append(NewTopic(self.name(topic), partitions, replicas, config=config))
            for created in self.admin.create_topics(wanted, request_timeout=self._timeout).values():
                error = created.exception()
                if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise error
