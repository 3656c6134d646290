"""A worker's life between two outages: its connections, its partitions and its engine.

There is one way to recover from anything: drop the session and start another, which reads again
from the committed offsets. It is the same path as a restart after `kill -9`.
"""

import gc
import time
from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import Any

import structlog
from confluent_kafka import KafkaException

from duecast.config import Settings
from duecast.engine.engine import Engine, Run
from duecast.inference.serving import ServingModel
from duecast.schemas import SCORES, WARNINGS
from duecast.schemas.codec import Codec
from duecast.state.cassandra import CassandraStore
from duecast.streams import metrics
from duecast.streams.fraud import FraudFollower
from duecast.streams.inbox import Inbox
from duecast.streams.kafka import Position, Topics, kafka_outages
from duecast.streams.merge import Entry
from duecast.streams.pace import Pace
from duecast.streams.publisher import KafkaPublisher

Batch = dict[int, list[Entry]]

LAG_CHECK_SECONDS = 2.0
FULL_COLLECTION_SECONDS = 3600
REPLAY_PATIENCE_SECONDS = 1.0  # a replay's two topics can be months apart within a second
SAMPLE_EVERY = 16

log = structlog.get_logger()


class MeteredPublisher(KafkaPublisher):
    def publish(self, topic: str, records: Sequence[Any]) -> None:
        super().publish(topic, records)
        if topic == SCORES:
            for record in records[::SAMPLE_EVERY]:
                metrics.SCORE.observe(record.score)
        elif topic == WARNINGS:
            for record in records:
                if record.state == "raised":
                    metrics.WARNINGS.labels(record.kind).inc()


class Session:
    """Use it from one thread: Kafka runs the rebalance callbacks inside `next_batch`."""

    def __init__(self, settings: Settings, health: metrics.Health, replay: bool) -> None:
        self._settings, self._health, self._replay = settings, health, replay
        self._open, self._next_lag_check, self._next_full_collection = True, 0.0, 0.0
        with ExitStack() as resources:
            # Every server must answer before we join, or we would take partitions and sit on them.
            self._topics = Topics(settings)
            partition_count = self._topics.ensure()
            self._store = resources.enter_context(closing(CassandraStore(settings)))
            self._store.check_layout(partition_count)
            self._predictor = resources.enter_context(closing(ServingModel(settings, self._store)))
            self._fraud = FraudFollower(settings, self._store, self._topics)
            resources.callback(self._fraud.close)
            self._publisher = MeteredPublisher(settings, Codec(settings))
            resources.callback(self._publisher.abandon)
            patience = REPLAY_PATIENCE_SECONDS if replay else 0
            self._inbox = Inbox(
                settings, self._publisher, partition_count, patience, self._assign, self._revoke
            )
            resources.callback(self._inbox.close)
            self._saver = resources.enter_context(ThreadPoolExecutor(1))
            self._resources = resources.pop_all()
        self._reset()
        log.info("connected", model_version=self._predictor.model_version)

    def next_batch(self) -> Batch:
        with kafka_outages(self._settings):
            # The fraud budget needs all partitions to move through time together.
            return self._inbox.take(self._engine.appetite, in_turns=not self._engine.fraud)

    def process(self, batch: Batch) -> None:
        """Score a batch and publish; every so often confirm, save and commit."""
        engine, inbox = self._engine, self._inbox
        engine.fraud = self._fraud.scorer()
        if batch:
            self._score(batch)
        if reports := inbox.take_reports():
            engine.note_reports(reports)
        while inbox.erased_users:
            engine.notice_erasure(inbox.erased_users.pop())

        if time.monotonic() >= self._next_lag_check and inbox.assigned:
            self._check_lag()
        if not self._replay:
            self._follow_wall_clock()
        if self._pace.in_backlog and inbox.idle:
            self._pace.in_backlog = False
        if batch and not (self._pace.in_backlog or self._replay):
            # A little of the checkpoint's work at a time stalls nobody.
            self._store.go_gently()
            engine.cache.pack()
            gc.collect(0)  # the Cassandra driver leaves cycles
        if not engine.saving and self._pace.checkpoint_is_due(engine.cache.unsaved_count):
            self._checkpoint()
        self._commit()

    def drained(self) -> bool:
        """Whether all input is processed, saved and committed."""
        inbox, engine = self._inbox, self._engine
        if not inbox.idle:
            return False
        self._publisher.confirm()  # records sent on to their right partition are input too
        ends = self._topics.end_offsets(inbox.lanes)
        if not all(inbox.reached(ends, partition) for partition in inbox.merges):
            return False
        if self._replay:
            last_day = max((clock.day for clock in engine.clocks.values()), default=0)
            for partition in inbox.merges:
                engine.advance(partition, last_day)
        else:
            self._follow_wall_clock()
        self.finish()
        return inbox.positions() == self._committed

    def finish(self) -> None:
        self._checkpoint()
        self._engine.wait_until_saved()
        self._commit()

    def close(self) -> None:
        self._open = self._health.ready = False
        self._resources.close()

    def _score(self, batch: Batch) -> None:
        runs = [
            Run(p, [entry.event for entry in entries], not self._inbox.merges[p].repayments.idle)
            for p, entries in batch.items()
        ]
        entries = [entry for entries in batch.values() for entry in entries]
        self._pace.note_batch(len(entries), self._inbox.turns.partition)
        self._publisher.send_in_bulk(self._pace.in_backlog)
        starts = [0, *accumulate(map(len, batch.values()))]
        for run, position, reason in self._engine.process(runs, self._today()):
            index = starts[run] + position
            self._inbox.dead_letters.refuse(entries[index].message, reason, len(entries) - index)
        self._measure(entries)

    def _reset(self) -> None:
        self._engine = Engine(
            self._store,
            self._predictor,
            self._publisher,
            self._settings,
            replay=self._replay,
            saver=self._saver,
            shadow=self._predictor,
        )
        self._saved: deque[dict[Position, int]] = deque(maxlen=1)  # filled by the saving thread
        self._committed: dict[Position, int] = {}
        self._midnight: tuple[int, dict[Position, int]] = (0, {})
        self._pace, self._events_since_log, self._next_lag_check = Pace(), 0, 0.0

    def _assign(self, partitions: Collection[int]) -> None:
        self._engine.claim(partitions)
        self._health.ready = True

    def _revoke(self, in_time: bool) -> None:
        if self._open and in_time:
            self.process({})
            self.finish()
        self._reset()

    def _checkpoint(self) -> None:
        self._pace.note_checkpoint()
        self._collect_garbage()
        self._engine.checkpoint(partial(self._saved.append, self._inbox.positions()))

    def _collect_garbage(self) -> None:
        """Between batches, when little is alive. Only seldom does it walk the whole cache."""
        if time.monotonic() < self._next_full_collection:
            gc.collect(1)
        else:
            self._next_full_collection = time.monotonic() + FULL_COLLECTION_SECONDS
            gc.collect()

    def _commit(self) -> None:
        """Not on the saving thread, which the consumer locks out while a rebalance waits for it."""
        if self._saved and (positions := self._saved.pop()) != self._committed:
            try:
                self._inbox.commit(positions)
            except KafkaException as error:  # as in a rebalance; it only costs repeats
                log.warning("offsets not committed", reason=error.args[0].str())
            else:
                self._committed = positions
                self._health.note_progress()

    def _today(self) -> int:
        return self._engine.calendar.day(datetime.now(UTC))

    def _follow_wall_clock(self) -> None:
        """Start a new day only after all that was in the topics at midnight has been applied."""
        engine, today = self._engine, self._today()
        if behind := [p for p in self._inbox.merges if engine.clocks[p].waits_for(today)]:
            if self._midnight[0] != today:
                self._midnight = (today, self._topics.end_offsets(self._inbox.lanes))
            for partition in behind:
                if self._inbox.reached(self._midnight[1], partition):
                    engine.advance(partition, today)
        for partition, merge in self._inbox.merges.items():
            if engine.clocks[partition].held and merge.repayments.idle:
                engine.release_held(partition)

    def _check_lag(self) -> None:
        positions = self._inbox.positions()
        ends = self._topics.end_offsets(self._inbox.lanes)
        lag = sum(max(ends[at] - position, 0) for at, position in positions.items())
        self._next_lag_check = time.monotonic() + LAG_CHECK_SECONDS
        metrics.LAG.set(lag)
        metrics.CACHED_ACCOUNTS.set(len(self._engine.cache.accounts))
        if not lag and len(positions) == len(ends):
            self._health.note_progress()
        if self._events_since_log:
            log.info("scored", events=self._events_since_log, lag=lag)
            self._events_since_log = 0

    def _measure(self, entries: list[Entry]) -> None:
        engine, now = self._engine, time.time()
        self._events_since_log += len(entries)
        metrics.EVENTS.inc(len(entries))
        metrics.BATCH_RECORDS.observe(len(entries))
        if engine.duplicates:
            metrics.DUPLICATES.inc(engine.duplicates)
            engine.duplicates = 0
        for entry in entries[::SAMPLE_EVERY]:
            metrics.LATENCY.observe(now - entry.message.timestamp()[1] / 1000)
        while engine.stage_seconds:
            stage, seconds = engine.stage_seconds.popitem()
            metrics.of_stage(stage).observe(seconds)
