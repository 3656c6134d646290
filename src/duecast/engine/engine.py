"""The one engine behind the worker, the demo and the backtest.

Work goes through three stages. `apply`, `advance` and `release_held` change accounts, and yield
what they did a part at a time. Each part must go through `predict` and `publish` before the next
is asked for. After any exception an engine is spent: make a new one and read the input again.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from duecast.config import Settings
from duecast.core.account import Account, EventEffect
from duecast.core.aging import aging_of
from duecast.core.as_known import note_arrival
from duecast.core.calendar import Calendar
from duecast.core.events import Event, FraudReported, TransactionCreated
from duecast.core.tokenizer import delay_row
from duecast.core.units import micros_of, time_of
from duecast.engine.archives import Archives
from duecast.engine.cache import AccountCache
from duecast.engine.clock import DailyClock
from duecast.engine.decide import Predicted, decide
from duecast.engine.estimates import estimate
from duecast.engine.fraud import FraudScorer
from duecast.engine.outbox import Outbox
from duecast.engine.outputs import fraud_outcome
from duecast.engine.ports import DelayPredictor, Publisher, Shadow
from duecast.engine.steps import Applied, Step
from duecast.errors import InvalidEventError
from duecast.state.format import decode_account
from duecast.state.store import Changes, Store

MAX_UNSAVED_STEPS = 1_000_000
STEPS_AT_ONCE = 256  # their outputs are sent while still in the processor's cache
MAX_OPEN_DEBTS_AT_ONCE = 200_000  # over all steps; it bounds the scorecard's arrays
CORRECTION_SECONDS = 60  # how long warnings wait for the rest of a correction


class PartitionEvents(NamedTuple):
    """Consecutive events of one partition."""

    partition: int
    events: Sequence[Event]
    repayments_waiting: bool = False  # more repayments are in the topic, unread


class Refusal(NamedTuple):
    position: int  # among all the events of its batch
    reason: str


class Engine:
    def __init__(
        self,
        store: Store,
        predictor: DelayPredictor,
        publisher: Publisher,
        settings: Settings,
        *,
        replay: bool,
        shadow: Shadow | None = None,
    ) -> None:
        """With `replay`, events move the clock."""
        self._store, self._predictor, self._publisher = store, predictor, publisher
        self._settings, self._replay = settings, replay
        self._shadow, self._priors = shadow, settings.priors
        self.fraud: FraudScorer | None = None  # may be changed between batches
        self.calendar = Calendar(settings.zone)
        self.cache = AccountCache(store, self.calendar, settings.cache_megabytes << 20)
        self.clocks: dict[int, DailyClock] = {}
        self.refusals: list[Refusal] = []  # of the last batch
        self.duplicates = 0  # in the last batch
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self.outbox = Outbox(publisher)
        self.now = 0.0  # in seconds, by any steady clock. Whoever has one keeps it current
        self._applied = Applied()
        self._overgrown: set[Account] = set()  # to compact once their forecasts are kept
        self._archives = Archives(store)
        self._unsaved_steps = 0

    def claim(self, partitions: Collection[int]) -> None:
        for claim in self._store.claim(partitions):
            stored_days = self._store.alarm_days(claim.partition)
            self.clocks[claim.partition] = DailyClock(claim, stored_days)

    @property
    def may_reorder(self) -> bool:
        """A replay's clock and the fraud budget follow the order of all users' events."""
        return not (self._replay or self.fraud)

    def apply(
        self,
        batch: Sequence[PartitionEvents],
        today: int = 0,
        arrived_us: Callable[[int], int] | None = None,
    ) -> Iterator[Applied]:
        """Load accounts and add the events. A live clock will not stop before `today`.

        `arrived_us` says when the event at a position reached its topic.
        """
        self.refusals, self.duplicates, size = [], 0, self._settings.batch_records
        for source in () if self._replay else batch:
            self.clocks[source.partition].next_stop = today
        queue = self._in_working_order(batch)
        for start in range(0, len(queue), size):
            part = queue[start : start + size]
            with self._timed("load"):
                self.cache.load(map(itemgetter(0), part))
            with self._timed("apply"):
                for _, position, event, source in part:
                    clock, day = self.clocks[source.partition], self.calendar.day_at(event.at_us)
                    if self._replay and (believed := clock.believable(day)) > clock.day:
                        yield from self._ring(clock, believed)
                    account = self.cache.accounts.get(event.user_id) or self._reload(event.user_id)
                    known_day = clock.day if self._replay or not today else today
                    if not account.record.event_count:
                        account.record.opened_day = known_day
                    if event.revision or day < known_day > account.record.opened_day:
                        at_us = arrived_us(position) if arrived_us and not self._replay else None
                        note_arrival(
                            event, account, at_us or micros_of(self.calendar.start(known_day))
                        )
                    try:
                        self._add(account, event, day, clock, source)
                    except InvalidEventError as error:
                        self.refusals.append(Refusal(position, str(error)))
                    if self._applied.open_debts > MAX_OPEN_DEBTS_AT_ONCE:
                        yield self._take_applied()
            yield self._take_applied()
        self.refusals.sort()

    def advance(self, partition: int, day: int) -> Iterator[Applied]:
        """Move a partition's clock to `day`, rescoring the users for whom that matters."""
        yield from self._ring(self.clocks[partition], day)
        yield self._take_applied()

    def release_held(self, partition: int, everyone: bool = False) -> Iterator[Applied]:
        """The input has caught up: raise today's warnings that have waited long enough."""
        clock = self.clocks[partition]
        users = sorted(user for user, until in clock.held.items() if everyone or until <= self.now)
        self.cache.load(users)
        for account in (self.cache.accounts[user_id] for user_id in users):
            del clock.held[account.user_id]
            # An event dated ahead has put the alarm on its own day.
            if account.record.warnings.withheld and account.record.day <= clock.day:
                self._tick(account, clock, clock.day)
                self.cache.changed[account.user_id] = partition
        yield self._take_applied()

    def predict(self, applied: Applied) -> Predicted:
        steps, rows, shadows, verdicts = applied.steps, applied.delay_rows, {}, []
        with self._timed("predict"):
            agings = [step.aging for step in steps]
            estimates = estimate(self._predictor, rows, agings, self._settings.reasons)
        if self._shadow and self._shadow.shadow_version:
            with self._timed("shadow"):
                drawn = [step.drawn_row_index for step in steps if step.drawn]
                forecasts = self._shadow.shadow_forecasts([rows[index] for index in drawn])
                shadows = dict(zip(drawn, forecasts, strict=False))
        if self.fraud and applied.fraud_rows:
            with self._timed("fraud"):
                verdicts = self.fraud.verdicts(applied.fraud_rows)
        return Predicted(steps, estimates, shadows, iter(verdicts))

    def publish(self, predicted: Predicted) -> None:
        steps = predicted.steps
        self._unsaved_steps += len(steps)
        while steps:
            with self._timed("decide"):
                some, limits = steps[:STEPS_AT_ONCE], self._settings.warnings
                outputs = decide(some, predicted, limits, self.outbox)
                del steps[:STEPS_AT_ONCE]
            with self._timed("publish"):
                for topic, records in outputs.items():
                    self._publisher.publish(topic, records)
        while self._overgrown:
            self._overgrown.pop().history.compact()
        self._archives.close_all()
        self.cache.evict()

    @property
    def needs_save(self) -> bool:
        """Unsaved accounts fill the cache, or a crash would have too much to repeat."""
        return self.cache.overfull or self._unsaved_steps >= MAX_UNSAVED_STEPS

    def take_changes(self) -> list[Changes]:
        """What to save. Work may go on meanwhile, but `mark_saved` must come before the next."""
        for user_id, partition in self.outbox.take():
            self.clocks[partition].set_alarm_today(user_id)
        for clock in self.clocks.values():
            clock.set_alarms_for_held(self.cache.is_unsaved)
        clock_moved = {partition for partition, clock in self.clocks.items() if clock.changed}
        by_partition = {partition: clock.take_changes() for partition, clock in self.clocks.items()}
        self.cache.take_changes(by_partition)
        self._unsaved_steps = 0
        return [each for p, each in by_partition.items() if each.accounts or p in clock_moved]

    def mark_saved(self) -> None:
        self.cache.changed.update(self.outbox.send_taken())
        self.cache.mark_saved()
        for clock in self.clocks.values():
            clock.mark_saved()

    def notice_erasure(self, user_id: str) -> None:
        """Drop what is held of a user whom the store says was erased, and tell consumers."""
        stored = self._store.load([user_id]).get(user_id)
        if stored and decode_account(stored)[0].erased_at_us:
            self.cache.drop(user_id)
            self.outbox.drop(user_id)
            self._publisher.forget(user_id)

    def note_reports(self, reports: Sequence[FraudReported]) -> None:
        """Publish each as an outcome, with what was predicted. No account changes."""
        self.cache.load(report.user_id for report in reports)
        outcomes = []
        for report in reports:
            account, key = self.cache.accounts[report.user_id], report.transaction_id
            if not account.record.erased_at_us:
                drawn = self._archives.transactions(account).get(key)
                made = account.record.forecasts.find(key)
                made = made or self._archives.open(account.history).forecasts.get(key)
                outcomes.append(fraud_outcome(report, drawn, made))
        self._publisher.publish("retraining-outcomes", outcomes)
        self._archives.close_all()
        self.cache.evict()

    def _in_working_order(
        self, batch: Sequence[PartitionEvents]
    ) -> list[tuple[str, int, Event, PartitionEvents]]:
        """Where it may, each user's events together, and the users of one shard together."""
        positions = count()
        queue = [
            (event.user_id, next(positions), event, source)
            for source in batch
            for event in source.events
        ]
        if not self.may_reorder:
            return queue
        by_user = defaultdict(list)
        for entry in queue:
            by_user[entry[0]].append(entry)
        return [entry for user in sorted(by_user, key=self._store.shard) for entry in by_user[user]]

    def _add(
        self, account: Account, event: Event, day: int, clock: DailyClock, source: PartitionEvents
    ) -> None:
        effect = account.add(event, self._archives.open)
        # Saved even for a duplicate: what we read may have come from a former owner, and only
        # a write under our own claim stops another former owner from replacing it.
        self.cache.changed[event.user_id] = source.partition
        if effect is None:
            self.duplicates += 1
            self._wake(account, clock, clock.day, alarm_day=0)
            return
        if self.fraud and effect.drawn and isinstance(event, TransactionCreated):
            row = self.fraud.row_for(
                account, event, lambda: self._archives.transactions(account).values()
            )
            self._applied.fraud_rows.append(row)
        if effect.outcomes and account.record.restates and account.record.chunk_ids:
            self._archives.recall_forecasts(account, effect.outcomes)
        cause: str = "transaction" if isinstance(event, TransactionCreated) else event.kind
        cause_id = event.identity[1]
        if event.revision or event.void:
            cause, cause_id = "correction", f"{event.identity} {event.revision}"
        hold = not self._replay and (source.repayments_waiting or day > clock.day)
        if effect.awaits_more:
            clock.hold(event.user_id, self.now + CORRECTION_SECONDS)
        self._step(account, clock, max(day, clock.day), cause, cause_id, effect, hold)

    def _tick(self, account: Account, clock: DailyClock, day: int) -> None:
        if self._replay:  # a whole day has passed
            clock.held.pop(account.user_id, None)
        self._step(account, clock, day, "clock", str(day), EventEffect([]), hold_overdue=False)

    def _step(
        self,
        account: Account,
        clock: DailyClock,
        day: int,
        cause: str,
        cause_id: str,
        effect: EventEffect,
        hold_overdue: bool,
    ) -> None:
        record, profile, rows = account.record, account.profile, self._applied.delay_rows
        outcomes = effect.outcomes + account.advance(day)
        day = record.day
        aging = aging_of(profile, day, self._priors)

        wake_day, unmatched = aging.wake_day, account.fold.unmatched
        hold_all = effect.awaits_more or clock.held.get(account.user_id, 0) > self.now
        hold_overdue = hold_all or (hold_overdue and bool(aging.days_past_due or unmatched))
        if hold_overdue:
            # So that the clock raises what was held back.
            wake_day = day + 1 if cause == "clock" else max(day, clock.day + 1)
            if day <= clock.day:
                clock.hold(account.user_id)
        if outcomes and record.restates:
            self.outbox.watch(account, clock.claim.partition)
        record.wake_day = wake_day
        clock.set_alarm(account)
        if account.history.overgrown:
            self._overgrown.add(account)

        drawn, drawn_row_index = effect.drawn, len(rows)
        if effect.row:
            rows.append(effect.row)
        # The usual case: the transaction's own row is also the account's newest.
        if not (effect.is_newest and drawn and drawn.created_local_us == aging.now_local_us):
            rows.append(delay_row(profile, aging.now_local_us))
        has_event_today = day <= self.calendar.day_at(account.last[0])
        as_of = time_of(account.last[0]) if has_event_today else self.calendar.start(day)
        sequence = account.sequence - hold_overdue
        self._applied.open_debts += len(profile.debts)
        self._applied.steps.append(
            Step(
                account, cause, cause_id, as_of, day, sequence, aging, outcomes,
                record.restates, unmatched, hold_overdue, hold_all, len(self._applied.steps),
                len(rows) - 1, drawn, drawn_row_index,
            )
        )  # fmt: skip

    def _ring(self, clock: DailyClock, until: int) -> Iterator[Applied]:
        """A replay lives through each day. A live clock that fell behind goes straight to today."""
        size = self._settings.batch_records
        while (alarm_day := clock.next_alarm(until)) is not None:
            day = max(alarm_day if self._replay else until, clock.day)
            users = sorted(sorted(clock.users_on(alarm_day, self._store)), key=self._store.shard)
            for start in range(0, len(users), size):
                self.cache.load(users[start : start + size])
                for user_id in users[start : start + size]:
                    self._wake(self.cache.accounts[user_id], clock, day, alarm_day)
                if len(self._applied.steps) >= size or self.cache.overfull:
                    yield self._take_applied()
            clock.mark_rung(alarm_day)
        clock.day = max(clock.day, until)

    def _wake(self, account: Account, clock: DailyClock, day: int, alarm_day: int) -> None:
        record = account.record
        if record.unsent_outcomes:
            self.outbox.watch(account, clock.claim.partition)
            self.cache.changed[account.user_id] = clock.claim.partition
        if record.warnings.withheld and not (alarm_day and record.wake_day <= day):
            clock.hold(account.user_id, self.now + CORRECTION_SECONDS)
        if 0 < record.wake_day <= day:
            self._tick(account, clock, day)
        elif record.day < alarm_day or account.alarm_day is not None:
            return  # paid since the alarm was set, or already ours with an alarm of its own
        clock.set_alarm(account)
        self.cache.changed[account.user_id] = clock.claim.partition

    def _take_applied(self) -> Applied:
        applied, self._applied = self._applied, Applied()
        return applied

    def _reload(self, user_id: str) -> Account:
        """Only when a clock tick in mid-batch needed the room."""
        self.cache.load([user_id])
        return self.cache.accounts[user_id]

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.stage_seconds[stage] += time.perf_counter() - started
