"""A worker's life between two outages: it joins Kafka's records to the engine's stages.

There is one way to recover from anything: drop the session and start another, which reads again
from the saved offsets. It is the same path as a restart after `kill -9`.
"""

import time
from collections.abc import Collection, Iterator
from itertools import islice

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
from duecast.streams.lag import LagWatch
from duecast.streams.load import LoadPolicy
from duecast.streams.servers import Servers
from duecast.streams.timekeeper import Timekeeper

REPLAY_PATIENCE_SECONDS = 1.0  # a replay's two topics can be months apart within a second

log = structlog.get_logger()


class Session:
    """Use it from one thread, and take each piece of work to its end before any other call.

    Kafka runs the rebalance callbacks inside `fetch`.
    """

    def __init__(
        self,
        settings: Settings,
        servers: Servers,
        health: metrics.Health,
        replay: bool,
        drain: bool,
    ) -> None:
        self._settings, self._servers, self._health = settings, servers, health
        self._replay, self._drain = replay, drain
        self._open, self._events_since_log, self._awake_at = True, 0, time.monotonic()
        self._policy = LoadPolicy(settings.batch_records)
        self._publisher = metrics.MeteredPublisher(settings, Codec(settings))
        self._start_afresh()
        self._timekeeper.today()  # which raises if this host's clock is wrong
        self._consumer = InputConsumer(
            settings,
            self._publisher,
            self._policy,
            servers.partition_count,
            REPLAY_PATIENCE_SECONDS if replay else 0,
            self._assign,
            self._revoke,
            self._is_owner,
        )

    @property
    def is_live(self) -> bool:
        return not (self._policy.in_backlog or self._replay)

    @property
    def is_drained(self) -> bool:
        return self._timekeeper.is_drained

    def fetch(self) -> Batch:
        self._check_owner_after_stall()
        limit = self._policy.batch_limit(self._engine.may_reorder)
        # The fraud budget needs all partitions to move through time together.
        may_postpone = not self._engine.fraud
        keeper = self._timekeeper
        batch = self._consumer.take(limit, may_postpone, keeper.settled_at, not keeper.is_busy)
        self._engine.fraud = self._servers.fraud_model.scorer()
        self._policy.note_batch(len(batch.messages))
        self._publisher.send_in_bulk(self._policy.in_backlog)
        return batch

    def apply(self, batch: Batch) -> Iterator[Applied]:
        """The first stage. Each part that it yields must be predicted and published."""
        engine = self._engine
        if partitions := self._timekeeper.ran_ahead:
            self.finish()
            yield from self._timekeeper.set_back(partitions)
        engine.stepper.now = self._watch.arrived_by(batch.offsets)
        yield from engine.apply(batch.events, self._timekeeper.today(), batch)
        if batch.reports:
            engine.note_reports(batch.reports)
        for user_id in batch.erased_users:
            engine.notice_erasure(user_id)
        self._close_batch(batch)
        yield from self._timekeeper.go_on(has_traffic=bool(batch.events))

    def predict(self, applied: Applied) -> Predicted:
        return self._engine.predict(applied)

    def publish(self, predicted: Predicted) -> None:
        self._check_owner_after_stall()
        self._engine.publish(predicted)
        if self._engine.needs_save:
            self._checkpoints.finish()  # which may make room
        if self._engine.needs_save:
            self._checkpoints.start()

    def keep_time(self) -> Iterator[Applied]:
        if self._consumer.assigned:
            yield from self._timekeeper.keep_time(self._consumer, self._checkpoints.processed)

    def checkpoint_if_due(self) -> None:
        self._checkpoints.finish(wait=False)
        if self._checkpoints.under_way:
            return
        cache = self._engine.cache
        if self._policy.checkpoint_is_due(cache.unsaved_count) and not (
            self.is_live and self._policy.waits_for_packing(len(cache.changed))
        ):
            self._policy.note_checkpoint()
            self._checkpoints.start()
        elif self._engine.outbox.has_warnings and self._policy.may_save_for_warnings():
            self._checkpoints.start(whole=False)

    def report_lag(self) -> None:
        consumer, processed = self._consumer, self._checkpoints.processed
        if not consumer.assigned or (lag := self._watch.lag(consumer.buffers, processed)) is None:
            return
        metrics.LAG.set(lag)
        metrics.CACHED_ACCOUNTS.set(len(self._engine.cache.accounts))
        if not lag:
            self._health.note_progress()
        if self._events_since_log:
            log.info("scored", events=self._events_since_log, lag=lag)
            self._events_since_log = 0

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
        messages, engine = batch.messages, self._engine
        for position, user_id, reason in engine.refusals:
            batch.letters.refuse(messages[position], reason, user_id)
        if engine.letters_made_good:
            batch.letters.note_closed(engine.letters_made_good, "sent again")
        self._checkpoints.processed = batch.offsets
        if self._consumer.idle:
            self._policy.note_all_read()
        if messages:
            self._events_since_log += len(messages)
            metrics.note_batch(messages, self._engine)
            if self.is_live:  # a little of the checkpoint's work at a time stalls nobody
                self._servers.store.go_gently()
                count = self._policy.accounts_to_pack(len(messages))
                engine.cache.pack(list(islice(engine.cache.changed, count)))

    def _start_afresh(self) -> None:
        servers, model = self._servers, self._servers.delay_model
        self._engine = Engine(
            servers.store, model, self._publisher, self._settings, replay=self._replay, shadow=model
        )
        self._checkpoints = Checkpoints(
            self._publisher, self._engine, servers.store, servers.saver, self._commit
        )
        self._timekeeper = Timekeeper(servers, self._engine, self._replay, self._drain)
        self._watch = LagWatch(servers)

    def _assign(self, partitions: Collection[int]) -> Offsets:
        self._engine.claim(partitions)
        self._policy.note_assignment()
        self._health.ready = True
        saved = ((p, clock.claim.progress.offsets) for p, clock in self._engine.clocks.items())
        return {(name, p): offset for p, offsets in saved for name, offset in offsets.items()}

    def _revoke(self, in_time: bool) -> None:
        if self._open and in_time:
            self.finish()
        self._start_afresh()

    def _commit(self, offsets: Offsets) -> None:
        self._consumer.commit(offsets)
        self._health.note_progress()

    def _check_owner_after_stall(self) -> None:
        """Compaction keeps a user's last record, which must not be a former owner's."""
        if time.monotonic() - self._awake_at > self._settings.session_seconds / 2:
            self._servers.store.check_claims([each.claim for each in self._engine.clocks.values()])
        self._awake_at = time.monotonic()

    def _is_owner(self) -> bool:
        ours = {partition: clock.claim.epoch for partition, clock in self._engine.clocks.items()}
        return bool(ours) and self._servers.store.epochs(ours) == ours
