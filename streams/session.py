"""A worker's life between two outages: it joins Kafka's records to the engine's stages.

There is one way to recover from anything: drop the session and start another, which reads again
from the committed offsets. It is the same path as a restart after `kill -9`.
"""

import time
from collections.abc import Collection, Iterator

import structlog

from duecast.config import Settings
from duecast.engine.decide import Predicted
from duecast.engine.engine import Engine
from duecast.engine.steps import Applied
from duecast.schemas.codec import Codec
from duecast.streams import metrics
from duecast.streams.checkpoint import Checkpoints
from duecast.streams.consumer import Batch, InputConsumer
from duecast.streams.kafka import Offsets
from duecast.streams.load import LoadPolicy
from duecast.streams.servers import Servers

REPLAY_PATIENCE_SECONDS = 1.0  # a replay's two topics can be months apart within a second

log = structlog.get_logger()


class Session:
    """Use it from one thread, and take each piece of work to its end before any other call.

    Kafka runs the rebalance callbacks inside `fetch`.
    """

    def __init__(
        self, settings: Settings, servers: Servers, health: metrics.Health, replay: bool
    ) -> None:
        self._settings, self._servers, self._health, self._replay = (
            settings,
            servers,
            health,
            replay,
        )
        self._midnight: tuple[int, Offsets]  # a day, and where the topics ended as it began
        self._open, self._events_since_log = True, 0
        self._policy = LoadPolicy(settings.batch_records)
        self._publisher = metrics.MeteredPublisher(settings, Codec(settings))
        self._start_afresh()
        self._consumer = InputConsumer(
            settings,
            self._publisher,
            self._policy,
            servers.partition_count,
            REPLAY_PATIENCE_SECONDS if replay else 0,
            self._assign,
            self._revoke,
        )

    @property
    def is_live(self) -> bool:
        return not (self._policy.in_backlog or self._replay)

    def fetch(self) -> Batch:
        limit = self._policy.batch_limit(self._engine.may_reorder)
        # The fraud budget needs all partitions to move through time together.
        batch = self._consumer.take(limit, may_postpone=not self._engine.fraud)
        self._engine.fraud = self._servers.fraud_model.scorer()
        self._policy.note_batch(len(batch.messages))
        self._publisher.send_in_bulk(self._policy.in_backlog)
        return batch

    def apply(self, batch: Batch) -> Iterator[Applied]:
        """The first stage. Each part that it yields must be predicted and published."""
        engine = self._engine
        engine.now = time.monotonic()
        yield from engine.apply(batch.events, self._today(), batch.arrived_us)
        if batch.reports:
            engine.note_reports(batch.reports)
        for user_id in batch.erased_users:
            engine.notice_erasure(user_id)
        self._close_batch(batch)

    def predict(self, applied: Applied) -> Predicted:
        return self._engine.predict(applied)

    def publish(self, predicted: Predicted) -> None:
        self._engine.publish(predicted)
        if self._engine.needs_save:
            self._checkpoints.finish()  # which may make room
        if self._engine.needs_save:
            self._checkpoints.start()

    def follow_wall_clock(self, at_end: bool = False) -> Iterator[Applied]:
        """Start a new day only after all that was in the topics at midnight has been applied."""
        engine, consumer, today = self._engine, self._consumer, self._today()
        engine.now = time.monotonic()
        behind = [p for p in consumer.merges if engine.clocks[p].waits_for(today)]
        if behind and not self._replay:
            if self._midnight[0] != today:
                self._midnight = today, self._servers.topics.end_offsets(consumer.buffers)
            for partition in behind:
                if consumer.reached(self._midnight[1], partition):
                    yield from engine.advance(partition, today)
        for partition, merge in consumer.merges.items():
            if engine.clocks[partition].held and not merge.relief_waiting:
                yield from engine.release_held(partition, everyone=at_end)

    def checkpoint_if_due(self) -> None:
        self._checkpoints.finish(wait=False)
        unsaved = self._engine.cache.unsaved_count
        if not self._checkpoints.under_way and self._policy.checkpoint_is_due(unsaved):
            self._policy.note_checkpoint()
            self._checkpoints.start()

    def report_lag(self) -> None:
        if not self._consumer.assigned:
            return
        processed = self._checkpoints.processed
        ends = self._servers.topics.end_offsets(self._consumer.buffers)
        lag = sum(max(ends[at] - offset, 0) for at, offset in processed.items())
        metrics.LAG.set(lag)
        metrics.CACHED_ACCOUNTS.set(len(self._engine.cache.accounts))
        if not lag and len(processed) == len(ends):
            self._health.note_progress()
        if self._events_since_log:
            log.info("scored", events=self._events_since_log, lag=lag)
            self._events_since_log = 0

    def has_read_all(self) -> bool:
        consumer = self._consumer
        if not consumer.idle:
            return False
        self._publisher.confirm()  # records sent on to their right partition are input too
        ends = self._servers.topics.end_offsets(consumer.buffers)
        return all(consumer.reached(ends, partition) for partition in consumer.merges)

    def bring_clocks_level(self) -> Iterator[Applied]:
        """Once all is read: to today or, in a replay, to the day of the latest."""
        last_day = max((clock.day for clock in self._engine.clocks.values()), default=0)
        for partition in self._consumer.merges if self._replay else ():
            yield from self._engine.advance(partition, last_day)
        yield from self.follow_wall_clock(at_end=True)

    def finish(self) -> bool:
        """Make all that is processed safe. Returns whether Kafka took the offsets too."""
        self._checkpoints.finish()
        for _ in range(1 + self._engine.outbox.is_loaded):  # the second confirms the outbox
            self._checkpoints.start()
            self._checkpoints.finish()
        return self._checkpoints.committed == self._checkpoints.processed

    def close(self) -> None:
        self._open = self._health.ready = False
        self._publisher.abandon()
        self._consumer.close()

    def _close_batch(self, batch: Batch) -> None:
        """All of its outputs are on their way."""
        messages = batch.messages
        for position, reason in self._engine.refusals:
            self._consumer.dead_letters.refuse(messages[position], reason, len(messages) - position)
        self._checkpoints.processed = batch.offsets
        if self._consumer.idle:
            self._policy.note_all_read()
        if messages:
            self._events_since_log += len(messages)
            metrics.note_batch(messages, self._engine)
            if self.is_live:  # a little of the checkpoint's work at a time stalls nobody
                self._servers.store.go_gently()
                self._engine.cache.pack()

    def _start_afresh(self) -> None:
        servers, model = self._servers, self._servers.delay_model
        self._engine = Engine(
            servers.store, model, self._publisher, self._settings, replay=self._replay, shadow=model
        )
        self._checkpoints = Checkpoints(
            self._publisher, self._engine, servers.store, servers.saver, self._commit
        )
        self._midnight = 0, {}

    def _assign(self, partitions: Collection[int]) -> None:
        self._engine.claim(partitions)
        self._policy.note_assignment()
        self._health.ready = True

    def _revoke(self, in_time: bool) -> None:
        if self._open and in_time:
            self.finish()
        self._start_afresh()

    def _commit(self, offsets: Offsets) -> None:
        self._consumer.commit(offsets)
        self._health.note_progress()

    def _today(self) -> int:
        return self._engine.calendar.day_at(time.time_ns() // 1000)
