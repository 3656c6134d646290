"""Keeps `Published` up to date from Kafka, outside the worker's group and committing nothing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from threading import Event, Thread
from typing import Annotated, Any, TypedDict

import structlog
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from msgspec import Meta

from duecast.api.published import Published
from duecast.config import Settings
from duecast.core.standing import Status
from duecast.core.warnings import Severity
from duecast.errors import InvalidEventError
from duecast.schemas import SCORES, WARNINGS
from duecast.schemas.codec import Codec
from duecast.streams.kafka import Position, Topics, kafka_outages, make_client

RECORDS_AT_ONCE = 250  # requests wait while these are written
CHECK_SECONDS = 2.0

log = structlog.get_logger()


class _Record(TypedDict):
    user_id: str
    sequence: int
    as_of: Annotated[datetime, Meta(tz=True)]
    score: Annotated[int, Meta(ge=0, le=1000)]


class _Score(_Record):
    status: Status


class _Warning(_Record):
    warning_id: str
    state: str
    kind: str
    severity: Severity
    message: str


_SHAPES = {SCORES: _Score, WARNINGS: _Warning}


@contextmanager
def following(settings: Settings, published: Published) -> Iterator[None]:
    follower = _Follower(settings, published)
    published.feed = "catching_up"
    follower.start()
    try:
        yield
    finally:
        follower.stopping.set()
        follower.join()


class _Follower(Thread):
    def __init__(self, settings: Settings, published: Published) -> None:
        super().__init__(name="follower", daemon=True)
        self._settings, self._published = settings, published
        self._codec, self._topics = Codec(settings), Topics(settings)
        self._offsets: dict[Position, int] = {}  # of the next record to read
        self.stopping = Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self._follow()
            except Exception as error:  # the page must never pass off old figures as current
                self._published.feed = "interrupted"
                log.warning("not following the output topics", reason=str(error))
                self.stopping.wait(CHECK_SECONDS)

    def _follow(self) -> None:
        """Returns when told to stop, or when the topics gain partitions."""
        positions = self._positions()
        options = {
            "group.id": f"{self._settings.group}-console",
            "enable.auto.commit": False,
            "enable.partition.eof": True,  # the only word from a partition that retention emptied
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
        consumer = make_client(Consumer, self._settings, options)
        with closing(consumer), kafka_outages(self._settings):
            consumer.assign(
                [TopicPartition(*at, self._offsets.get(at, OFFSET_BEGINNING)) for at in positions]
            )
            while not self.stopping.is_set() and self._positions() == positions:
                ends = self._topics.end_offsets(positions)
                check_at = time.monotonic() + CHECK_SECONDS
                while time.monotonic() < check_at and not self.stopping.is_set():
                    self._keep(consumer.consume(RECORDS_AT_ONCE, 0.1))
                behind = any(self._offsets.get(at, 0) < end for at, end in ends.items())
                self._published.feed = "catching_up" if behind else "following"

    def _positions(self) -> list[Position]:
        counts, name = self._topics.partition_counts(), self._topics.name
        return [(name(topic), part) for topic in _SHAPES for part in range(counts.get(topic, 0))]

    def _keep(self, messages: Sequence[Message]) -> None:
        records: dict[str, list[Any]] = {topic: [] for topic in _SHAPES}
        offsets = {}
        for message in messages:
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            name, value = message.topic() or "", message.value()
            topic = name.removeprefix(self._settings.topic_prefix)
            offsets[name, message.partition() or 0] = (message.offset() or 0) + (not error)
            if error:
                continue
            if value is None:
                user_id = (message.key() or b"").decode(errors="replace")
                records[topic].append({"user_id": user_id, "erased": True})
                continue
            try:
                records[topic].append(self._codec.decode(topic, value, _SHAPES[topic]))
            except InvalidEventError as problem:
                log.warning("skipped a record", topic=topic, reason=str(problem))
        for topic, some in records.items():
            if some:
                self._published.add(topic, some)
        self._offsets |= offsets
