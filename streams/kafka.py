"""Kafka client settings, and the topics as an administrator sees them."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from duecast.config import Settings, revealed
from duecast.errors import DuecastError, UnavailableError
from duecast.schemas import EXPORTS, INPUTS, SCORES, TOPICS, TRANSACTIONS, WARNINGS

Position = tuple[str, int]  # a topic's full name, and a partition
Offsets = dict[Position, int]

# Kafka's default of a week would lose input that waits out an outage, and the retraining record.
_KEEP_FOREVER = {"retention.ms": "-1"}


def make_client[Client](
    kind: Callable[[Any], Client], settings: Settings, own: dict[str, Any]
) -> Client:
    """The guarantee rests on our `own` options, so a user's cannot replace them."""
    config = {
        "bootstrap.servers": settings.kafka_servers,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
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
        return counts

    def end_offsets(self, positions: Collection[Position], end: str = "latest") -> Offsets:
        """Fresh from the brokers, so an answer also shows that they can be reached."""
        for pause_seconds in (0, 0.2, 1):  # a new topic has no leader for a moment
            with suppress(UnavailableError):
                return self._end_offsets(positions, end)
            time.sleep(pause_seconds)
            self.partition_counts()  # after a leader election, the client must learn the new one
        return self._end_offsets(positions, end)

    def have_lost_records(self, topics: Collection[str]) -> bool:
        """As to retention."""
        counts = self.partition_counts()
        positions = [(self.name(topic), part) for topic in topics for part in range(counts[topic])]
        return any(self.end_offsets(positions, end="earliest").values())

    def _end_offsets(self, positions: Collection[Position], end: str) -> Offsets:
        wanted = {TopicPartition(*position): getattr(OffsetSpec, end)() for position in positions}
        if not wanted:
            return {}
        with kafka_outages(self._settings):
            answers = self.admin.list_offsets(
                wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=self._timeout
            )
            return {(at.topic, at.partition): each.result().offset for at, each in answers.items()}

    def _create(self, topics: list[str], partitions: int) -> None:
        with kafka_outages(self._settings):
            brokers = len(self.admin.list_topics(timeout=self._timeout).brokers)
            replicas = self._settings.replication_factor or min(3, brokers)
            wanted = []
            for topic in topics:
                config = {"min.insync.replicas": str(replicas // 2 + 1)}
                if topic == EXPORTS:
                    config["cleanup.policy"] = "compact"
                elif topic not in (SCORES, WARNINGS):
                    config |= _KEEP_FOREVER
                wanted.append(NewTopic(self.name(topic), partitions, replicas, config=config))
            for created in self.admin.create_topics(wanted, request_timeout=self._timeout).values():
                error = created.exception()
                if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise error
