"""The worker's consumer: it owns the group and the offsets, and hands on events in time order."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import structlog
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from msgspec import Struct

from duecast.config import Settings
from duecast.core.events import FraudReported
from duecast.engine.engine import PartitionEvents
from duecast.errors import UnavailableError
from duecast.schemas import INPUTS
from duecast.schemas.codec import Codec
from duecast.streams.dead_letters import DeadLetterQueue
from duecast.streams.intake import Intake
from duecast.streams.kafka import (
    Offsets,
    Position,
    is_end,
    kafka_outages,
    known_offsets,
    make_client,
)
from duecast.streams.load import LoadPolicy
from duecast.streams.merge import InputRecord, PartitionBuffer, TimeMerge
from duecast.streams.publisher import KafkaPublisher

IDLE_POLL_SECONDS = 0.1
GATHER_MILLISECONDS = 10
MESSAGES_AT_ONCE = 4096

log = structlog.get_logger()


class Batch(Struct):
    """All that was read at once, and the offsets that may be committed once it is safe."""

    events: list[PartitionEvents]
    messages: list[Message]  # one for each of those events, in their order
    reports: list[FraudReported]
    erased_users: list[str]
    offsets: Offsets
    letters: DeadLetterQueue

    def letter_id(self, position: int) -> str:
        return self.letters.id_of(self.messages[position])

    def arrived_us(self, position: int) -> int:
        """The record's own timestamp. One that a producer set in the future cannot be true."""
        return min(self.messages[position].timestamp()[1] * 1000, time.time_ns() // 1000)


class InputConsumer:
    def __init__(
        self,
        settings: Settings,
        publisher: KafkaPublisher,
        policy: LoadPolicy,
        partition_count: int,
        patience_seconds: float,
        on_assign: Callable[[Collection[int]], Offsets],
        on_revoke: Callable[[bool], None],
        is_owner: Callable[[], bool],
    ) -> None:
        """`on_assign` gives the saved offsets. `on_revoke` is told if there is time to save."""
        self._settings, codec = settings, Codec(settings)
        self._partition_count, self._patience_seconds = partition_count, patience_seconds
        self._on_assign, self._on_revoke, self._is_owner = on_assign, on_revoke, is_owner
        self._lost = self._outside_group = False
        self._letters = DeadLetterQueue(settings, codec, publisher)
        self._intake = Intake(codec, publisher, self._letters, partition_count)
        self._starts: Offsets = {}
        self.merges: dict[int, TimeMerge] = {}
        self.buffers: dict[Position, PartitionBuffer] = {}
        self.assigned = False
        self._rebalanced = False
        self._paused: set[Position] = set()
        self._policy = policy
        self._topics = {settings.topic_prefix + t: t for t in INPUTS}
        self._consumer = make_client(
            Consumer,
            settings,
            {
                "group.id": settings.group,
                "group.protocol": "classic",
                "partition.assignment.strategy": "range",  # pairs up the topics' partitions
                "enable.auto.commit": False,
                "enable.auto.offset.store": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "error",  # anything else would skip records in silence
                "isolation.level": "read_committed",
                "session.timeout.ms": int(settings.session_seconds * 1000),
                "heartbeat.interval.ms": 1000,
                # Under light load the broker gathers each batch. A fetch and a batch cost about a
                # millisecond each, however small.
                "fetch.min.bytes": 32 * 1024,
                "fetch.wait.max.ms": GATHER_MILLISECONDS,
                "fetch.queue.backoff.ms": 10,
                "max.partition.fetch.bytes": 256 * 1024,
                "queued.max.messages.kbytes": 16 * 1024,
            },
        )
        self._consumer.subscribe(
            list(self._topics),
            on_assign=self._assign,
            on_revoke=lambda *_: self._revoke(in_time=True),
            on_lost=self._lose,
        )

    def take(self, limit: int, may_postpone: bool, settled_at: float, wait: bool) -> Batch:
        """It grows with the backlog, and is empty after a short wait for anything.

        Records that strayed before `settled_at` have all come home.
        """
        taken, intake = self._take_records(limit, may_postpone, wait), self._intake
        straying = intake.last_stray_at > settled_at
        events = [
            PartitionEvents(p, [r.event for r in some], self.merges[p].relief_waiting, straying)
            for p, some in taken.items()
        ]
        messages = [each.message for some in taken.values() for each in some]
        reports = [each.event for merge in self.merges.values() for each in merge.take_reports()]
        erased_users, intake.erased_users = intake.erased_users, []
        return Batch(events, messages, reports, erased_users, self.positions(), self._letters)

    @property
    def idle(self) -> bool:
        return self.assigned and all(buffer.idle for buffer in self.buffers.values())

    def positions(self) -> Offsets:
        return {at: buffer.position for at, buffer in self.buffers.items()}

    def commit(self, offsets: Offsets) -> None:
        if self._lost or self._outside_group:
            raise UnavailableError("the worker is joining its group again")
        wanted = [TopicPartition(*at, offset) for at, offset in offsets.items()]
        with kafka_outages(self._settings):
            for result in self._consumer.commit(offsets=wanted, asynchronous=False):
                if result.error:
                    raise KafkaException(result.error)

    def close(self) -> None:
        self._consumer.close()

    def _take_records(
        self, limit: int, may_postpone: bool, wait: bool
    ) -> dict[int, list[InputRecord]]:
        with kafka_outages(self._settings):
            if self._lost:
                self._go_on_outside_group()
            self._read_ahead(may_postpone)
            taken, self._rebalanced = self._merged(limit), False
            if taken:
                return taken
            if self._paused:  # nobody waits for a partition that gives nothing
                self._limit_fetching(may_postpone=False)
            if (first := self._consumer.poll(IDLE_POLL_SECONDS * wait)) is None:
                return {}
            self._file([first])
            self._read_ahead(may_postpone)
            return self._merged(limit)

    def _merged(self, room: int) -> dict[int, list[InputRecord]]:
        """Partitions take turns to fill a batch, which then holds more events of each user."""
        now, batch = time.monotonic(), {}
        for partition in list(self.merges):
            if room and (records := self.merges[partition].take(room, now)):
                batch[partition] = records
                room -= len(records)
                self.merges[partition] = self.merges.pop(partition)
        return batch

    def _read_ahead(self, may_postpone: bool) -> None:
        """Take all that the client holds, until the buffers are full."""
        while True:
            has_room, self._rebalanced = self._limit_fetching(may_postpone), False
            messages = self._consumer.consume(MESSAGES_AT_ONCE, 0)
            self._file(messages)
            if len(messages) < MESSAGES_AT_ONCE or not has_room:
                return

    def _file(self, messages: list[Message]) -> None:
        if self._rebalanced and messages:
            # Some may date from the old assignment, so start again.
            self._go_to_starts()
            return

        fetched: defaultdict[tuple[Any, Any], list[Message]] = defaultdict(list)
        for message in messages:
            fetched[message.topic(), message.partition()].append(message)
        for at, some in fetched.items():
            records = [each for each in some if each.error() is None or not is_end(each)]
            buffer, at_marker = self.buffers[at], some[-1].error() is not None
            buffer.add(records)
            buffer.fetched_to = (some[-1].offset() or 0) + (not at_marker)
            # The marker only comes with a later fetch that finds nothing new.
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*at), cached=True)
            buffer.unfetched = 0 if at_marker else max(end - buffer.fetched_to, int(end < 0))
            buffer.at_end = not buffer.unfetched

    def _limit_fetching(self, may_postpone: bool) -> bool:
        """Pause buffers that are far ahead or postponed. Returns whether room is ample."""
        budget = self._settings.buffer_megabytes << 20
        share = budget / max(len(self.buffers), 1)
        buffers = self.buffers.items()
        pause = {at for at in self._paused if self.buffers[at].size > share / 2}
        held = sum(buffer.size for _, buffer in buffers)
        if held > budget:
            pause |= {at for at, buffer in buffers if buffer.size > share}
        if may_postpone:
            pause |= self._policy.postponed(self.buffers)
        self._set_paused(pause)
        return held < 0.75 * budget

    def _set_paused(self, paused: set[Position]) -> None:
        if resumed := self._paused - paused:
            self._consumer.resume([TopicPartition(*at) for at in resumed])
        if stopped := paused - self._paused:
            self._consumer.pause([TopicPartition(*at) for at in stopped])
        self._paused = paused

    def _assign(self, _: Consumer, assignment: list[TopicPartition]) -> None:
        partitions = sorted({each.partition for each in assignment})
        if (
            len(assignment) != len(INPUTS) * len(partitions)
            or max(partitions or [0]) >= self._partition_count
        ):
            raise UnavailableError("the input topics' partitions have changed")
        if self._lost or self._outside_group:
            self._revoke(in_time=False)
        saved = self._on_assign(partitions)
        unsaved = [each for each in assignment if (each.topic, each.partition) not in saved]
        timeout = self._settings.timeout_seconds
        self._starts = saved | known_offsets(unsaved and self._consumer.committed(unsaved, timeout))
        for partition in partitions:
            for name, topic in self._topics.items():
                decode = partial(self._intake.decode, topic, partition)
                start = self._starts.setdefault((name, partition), 0)
                self.buffers[name, partition] = PartitionBuffer(decode, start)
            buffers = (self.buffers[name, partition] for name in self._topics)
            self.merges[partition] = TimeMerge(self._patience_seconds, *buffers)
        self._go_to_starts()
        self.assigned = self._rebalanced = True
        log.info("assigned", partitions=partitions)

    def _go_to_starts(self) -> None:
        self._consumer.assign([TopicPartition(*at, self._starts[at]) for at in self.buffers])

    def _lose(self, *_: object) -> None:
        self._lost = self.assigned

    def _go_on_outside_group(self) -> None:
        """When its broker dies, a group takes a session longer to form than Kafka to recover.

        The store's claims keep owners apart meanwhile.
        """
        if not self._is_owner():
            self._revoke(in_time=False)
            return
        self._set_paused(set())
        self._starts = {at: buffer.fetched_to for at, buffer in self.buffers.items()}
        self._go_to_starts()
        self._lost, self._outside_group = False, True

    def _revoke(self, in_time: bool) -> None:
        self._lost = self._outside_group = False
        self._on_revoke(in_time)
        self._set_paused(set())
        self._intake.erased_users = []  # the next owner reads them again
        self.merges, self.buffers, self.assigned, self._rebalanced = {}, {}, False, True
