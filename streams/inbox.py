"""The worker's consumer: it owns the group and the offsets, and hands on events in time order."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import partial
from typing import Any

import structlog
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition, murmur2

from duecast.config import Settings
from duecast.core.events import FUTURE_TOLERANCE, FraudReport
from duecast.errors import InvalidEventError, UnavailableError
from duecast.schemas import INPUTS
from duecast.schemas.codec import Codec
from duecast.streams.dead_letters import DeadLetterQueue
from duecast.streams.kafka import Position, is_end, make_client
from duecast.streams.merge import Entry, Lane, Merge
from duecast.streams.publisher import KafkaPublisher
from duecast.streams.turns import Turns

ERASED_HEADER = ("duecast-erased", b"1")
IDLE_POLL_SECONDS = 0.1
GATHER_MILLISECONDS = 10
MESSAGES_AT_ONCE = 4096

log = structlog.get_logger()


class Inbox:
    def __init__(
        self,
        settings: Settings,
        publisher: KafkaPublisher,
        partition_count: int,
        patience_seconds: float,
        on_assign: Callable[[Collection[int]], None],
        on_revoke: Callable[[bool], None],
    ) -> None:
        """`on_revoke` is told whether there is still time to save."""
        self._settings, self._publisher, self._codec = settings, publisher, Codec(settings)
        self._partition_count, self._patience_seconds = partition_count, patience_seconds
        self._on_assign, self._on_revoke = on_assign, on_revoke
        self.dead_letters = DeadLetterQueue(settings, self._codec, publisher)
        self.merges: dict[int, Merge] = {}
        self.lanes: dict[Position, Lane] = {}
        self.erased_users: list[str] = []
        self.assigned = False
        self._rebalanced = False
        self._paused: set[Position] = set()
        self.turns = Turns()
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
                "auto.offset.reset": "earliest",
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
            on_lost=lambda *_: self._revoke(in_time=False),
        )

    def take(self, limit: int, in_turns: bool) -> dict[int, list[Entry]]:
        """A batch, by partition. It grows with the backlog."""
        self._read_ahead(in_turns)
        batch, self._rebalanced = self._merged(limit), False
        if batch:
            return batch
        if self._paused:  # nobody waits for a partition that gives nothing
            self._limit_fetching(in_turns=False)
        if (first := self._consumer.poll(IDLE_POLL_SECONDS)) is not None:
            self._file([first])
            self._read_ahead(in_turns)
            batch = self._merged(limit)
        return batch

    @property
    def idle(self) -> bool:
        return self.assigned and all(lane.idle for lane in self.lanes.values())

    def take_reports(self) -> list[FraudReport]:
        return [entry.event for merge in self.merges.values() for entry in merge.take_reports()]

    def positions(self) -> dict[Position, int]:
        known = {at: lane.position for at, lane in self.lanes.items()}
        return {at: offset for at, offset in known.items() if offset is not None}

    def reached(self, ends: dict[Position, int], partition: int) -> bool:
        lanes = ((self.lanes[name, partition], ends[name, partition]) for name in self._topics)
        return all(lane.position is not None and lane.position >= end for lane, end in lanes)

    def commit(self, positions: dict[Position, int]) -> None:
        if positions:
            offsets = [TopicPartition(*at, offset) for at, offset in positions.items()]
            for result in self._consumer.commit(offsets=offsets, asynchronous=False):
                if result.error:
                    raise KafkaException(result.error)

    def close(self) -> None:
        self._consumer.close()

    def _merged(self, room: int) -> dict[int, list[Entry]]:
        """Partitions take turns to fill a batch, which then holds more events of each user."""
        now, batch = time.monotonic(), {}
        for partition in list(self.merges):
            if room and (entries := self.merges[partition].take(room, now)):
                batch[partition] = entries
                room -= len(entries)
                self.merges[partition] = self.merges.pop(partition)
        return batch

    def _read_ahead(self, in_turns: bool) -> None:
        """Take all that the client holds, until the lanes are full."""
        while True:
            has_room, self._rebalanced = self._limit_fetching(in_turns), False
            messages = self._consumer.consume(MESSAGES_AT_ONCE, 0)
            self._file(messages)
            if len(messages) < MESSAGES_AT_ONCE or not has_room:
                return

    def _file(self, messages: list[Message]) -> None:
        if self._rebalanced and messages:
            # Some may date from the old assignment, so start again from the committed offsets.
            self._consumer.assign([TopicPartition(*at) for at in self.lanes])
            return

        fetched: defaultdict[tuple[Any, Any], list[Message]] = defaultdict(list)
        for message in messages:
            fetched[message.topic(), message.partition()].append(message)
        for at, some in fetched.items():
            records = [each for each in some if each.error() is None or not is_end(each)]
            lane, at_marker = self.lanes[at], some[-1].error() is not None
            lane.add(records)
            lane.fetched_to = (some[-1].offset() or 0) + (not at_marker)
            # The marker only comes with a later fetch that finds nothing new.
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*at), cached=True)
            lane.unfetched = 0 if at_marker else end - lane.fetched_to
            lane.at_end = not lane.unfetched

    def _decode(self, topic: str, partition: int, messages: list[Message]) -> list[Entry]:
        entries, latest = [], datetime.now(UTC) + FUTURE_TOLERANCE
        for message in messages:
            self.dead_letters.records_seen += 1
            try:
                event = self._codec.decode_event(topic, message.value())
                if (at := event.at) > latest:
                    raise InvalidEventError(f"its time, {at.isoformat()}, is in the future")
            except InvalidEventError as refusal:
                self._not_an_event(message, str(refusal))
                continue
            key = event.user_id.encode()
            home = murmur2(key, self._partition_count)
            if home == partition:
                entries.append(Entry(at, event, message))
            else:  # only the user's own partition may touch their account
                self._publisher.send(topic, [(key, message.value())], partition=home)
        return entries

    def _not_an_event(self, message: Message, reason: str) -> None:
        if message.value() is None and message.headers() == [ERASED_HEADER]:
            self.erased_users.append((message.key() or b"").decode(errors="replace"))
        else:
            self.dead_letters.refuse(message, reason)

    def _limit_fetching(self, in_turns: bool) -> bool:
        """Pause lanes that are far ahead or await their turn. Returns whether room is ample."""
        budget = self._settings.buffer_megabytes << 20
        share = budget / max(len(self.lanes), 1)
        lanes = self.lanes.items()
        pause = {at for at in self._paused if self.lanes[at].size > share / 2}
        held = sum(lane.size for _, lane in lanes)
        if held > budget:
            pause |= {at for at, lane in lanes if lane.size > share}
        if in_turns:
            pause |= self.turns.waiting(self.lanes, time.monotonic())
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
        self._on_assign(partitions)
        for partition in partitions:
            for name, topic in self._topics.items():
                self.lanes[name, partition] = Lane(partial(self._decode, topic, partition))
            drawn, repaid, reported = (self.lanes[name, partition] for name in self._topics)
            self.merges[partition] = Merge(drawn, repaid, reported, self._patience_seconds)
        self.assigned = self._rebalanced = True
        log.info("assigned", partitions=partitions)

    def _revoke(self, in_time: bool) -> None:
        self._on_revoke(in_time)
        self._set_paused(set())
        self.merges, self.lanes, self.assigned, self._rebalanced = {}, {}, False, True
