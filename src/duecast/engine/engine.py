"""The one engine behind the worker, the demo and the backtest.

After any exception an engine is spent: make a new one and read again from the committed offsets.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple

from duecast.config import Settings
from duecast.core.account import Account, Added
from duecast.core.calendar import Calendar
from duecast.core.events import Event, FraudReport, Repayment, Transaction
from duecast.core.forecasts import Forecast
from duecast.core.log import Archive
from duecast.core.standing import standing_of
from duecast.core.view import View, view_of
from duecast.engine.cache import AccountCache
from duecast.engine.clock import DailyClock
from duecast.engine.decide import decide
from duecast.engine.estimates import estimate
from duecast.engine.outputs import Step, fraud_outcome
from duecast.engine.ports import FraudCheck, Predictor, Publisher, Shadow, Store
from duecast.engine.stored import archive_from, record_from
from duecast.errors import InvalidEventError

MAX_UNSAVED_STEPS = 1_000_000
STEPS_AT_ONCE = 256  # their outputs are sent while still in the processor's cache
BATCHES_SORTED_TOGETHER = 8
MAX_HELD_USERS = 10_000  # in a partition; any more wait for the next day


class Run(NamedTuple):
    """Consecutive events of one partition."""

    partition: int
    events: Sequence[Event]
    repayments_waiting: bool = False  # more repayments are in the topic, unread


class Refusal(NamedTuple):
    run: int
    position: int
    reason: str


class Engine:
    def __init__(
        self,
        store: Store,
        predictor: Predictor,
        publisher: Publisher,
        settings: Settings,
        *,
        replay: bool,
        saver: Executor | None = None,
        shadow: Shadow | None = None,
    ) -> None:
        """With `replay`, events move the clock. With a `saver`, scoring goes on during a save."""
        self._store, self._predictor, self._publisher = store, predictor, publisher
        self._settings, self._replay, self._saver = settings, replay, saver
        self._shadow, self._priors = shadow, settings.priors
        self.fraud: FraudCheck | None = None  # may be changed between batches
        self.calendar = Calendar(settings.zone)
        self.cache = AccountCache(store, self.calendar, settings.cache_megabytes << 20)
        self.clocks: dict[int, DailyClock] = {}
        self.duplicates = 0
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._steps: list[Step] = []
        self._views: list[View] = []
        self._overgrown: set[Account] = set()  # to compact once their forecasts are kept
        self._archives: dict[str, Archive] = {}
        self._unsaved_steps = 0
        self._saving: Future[None] | None = None

    def claim(self, partitions: Collection[int]) -> None:
        for claim in self._store.claim(partitions):
            stored_days = self._store.alarm_days(claim.partition)
            self.clocks[claim.partition] = DailyClock(claim, stored_days)

    def process(self, runs: Sequence[Run], today: int = 0) -> list[Refusal]:
        """Load, apply, predict and publish. Nothing is safe until `checkpoint` says so.

        A live clock will never be advanced to a day before `today`.
        """
        refusals = []
        for run in () if self._replay else runs:
            self.clocks[run.partition].next_stop = today
        turns = [
            (event.user_id, run_index, position)
            for run_index, run in enumerate(runs)
            for position, event in enumerate(run.events)
        ]
        if self._may_reorder:
            by_user = defaultdict(list)
            for turn in turns:
                by_user[turn[0]].append(turn)
            turns = [
                turn for user in sorted(by_user, key=self._store.shard) for turn in by_user[user]
            ]
        for start in range(0, len(turns), self._settings.batch_records):
            batch = turns[start : start + self._settings.batch_records]
            with self._timed("load"):
                self.cache.load(map(itemgetter(0), batch))
            with self._timed("apply"):
                for _, run_index, position in batch:
                    run = runs[run_index]
                    try:
                        self._apply(run.events[position], run)
                    except InvalidEventError as error:
                        refusals.append(Refusal(run_index, position, str(error)))
            self._publish()
        return sorted(refusals)

    @property
    def appetite(self) -> int:
        """How many events `process` does best with. Each user's then share one read of memory."""
        return self._settings.batch_records * (BATCHES_SORTED_TOGETHER if self._may_reorder else 1)

    @property
    def _may_reorder(self) -> bool:
        """A replay's clock and the fraud budget follow the order of all users' events."""
        return not (self._replay or self.fraud)

    def advance(self, partition: int, day: int) -> None:
        """Move a partition's clock to `day`, rescoring the users for whom that matters."""
        self._ring(self.clocks[partition], day)
        self._publish()

    def release_held(self, partition: int) -> None:
        """Repayments have caught up: raise today's warnings that waited for them."""
        clock = self.clocks[partition]
        users, clock.held = sorted(clock.held), set()
        self.cache.load(users)
        for account in (self.cache.accounts[user_id] for user_id in users):
            record = account.record
            days_past_due = standing_of(account.book, record.day).days_past_due
            if record.watch.unraised(days_past_due, self._settings.warnings):
                self._step(account, clock, clock.day, "clock", str(clock.day), Added([]), False)
                self.cache.changed[account.user_id] = partition
        self._publish()

    def checkpoint(self, commit: Callable[[], None] = lambda: None) -> None:
        """Confirm the outputs, then save the state, then `commit`: the order that loses nothing."""
        self.wait_until_saved()
        with self._timed("confirm"):
            self._publisher.confirm()
        clock_moved = {partition for partition, clock in self.clocks.items() if clock.changed}
        by_partition = {partition: clock.take_changes() for partition, clock in self.clocks.items()}
        self.cache.take_changes(by_partition)
        changes = [each for p, each in by_partition.items() if each.accounts or p in clock_moved]
        self._unsaved_steps = 0

        def save_and_commit() -> None:
            self._store.save(changes)
            commit()

        if self._saver:
            self._saving = self._saver.submit(save_and_commit)
        else:
            save_and_commit()
            self.cache.mark_saved()

    @property
    def saving(self) -> bool:
        """Whether a save is under way. Raises if the last one failed."""
        if self._saving and self._saving.done():
            self.wait_until_saved()
        return self._saving is not None

    def wait_until_saved(self) -> None:
        if self._saving:
            with self._timed("wait_for_save"):
                self._saving.result()
            self._saving = None
            self.cache.mark_saved()

    def notice_erasure(self, user_id: str) -> None:
        """Drop what is held of a user whom the store says was erased, and tell consumers."""
        stored = self._store.load([user_id]).get(user_id)
        if stored and record_from(stored).erased_at:
            self.cache.drop(user_id)
            self._publisher.forget(user_id)

    def note_reports(self, reports: Sequence[FraudReport]) -> None:
        """Publish each as an outcome, with what was predicted. No account changes."""
        self.cache.load(report.user_id for report in reports)
        outcomes = []
        for report in reports:
            account, key = self.cache.accounts[report.user_id], report.transaction_id
            if account.record.erased_at:
                continue
            drawn = self._history(account).get((0, key))
            forecast = account.record.forecasts.find(key)
            if forecast is None and account.record.chunk_ids:
                forecast = self._archive(account).forecasts.get(key)
            assert not isinstance(drawn, Repayment)
            outcomes.append(fraud_outcome(report, drawn, forecast))
        self._publisher.publish("retraining-outcomes", outcomes)
        self._archives = {}

    def _apply(self, event: Event, run: Run) -> None:
        clock, day = self.clocks[run.partition], self.calendar.day(event.at)
        if self._replay:
            believed = clock.believable(day)
            if believed > clock.day:
                self._ring(clock, believed)
        account = self.cache.accounts.get(event.user_id) or self._reload(event.user_id)
        added = account.add(event, self._archive(account) if account.needs_archive(event) else None)
        # Saved even for a duplicate: what we read may have come from a former owner, and only
        # a write under our own claim stops another former owner from replacing it.
        self.cache.changed[event.user_id] = run.partition
        if added is None:
            self.duplicates += 1
            self._wake(account, clock, clock.day, alarm_day=0)
            return
        if isinstance(event, Transaction):
            cause, cause_id = "transaction", event.transaction_id
            if self.fraud:
                self.fraud.look(account, event, lambda: self._history(account).values())
        else:
            cause, cause_id = event.kind, event.repayment_id
        hold = not self._replay and (run.repayments_waiting or day > clock.day)
        self._step(account, clock, max(day, clock.day), cause, cause_id, added, hold)

    def _step(
        self,
        account: Account,
        clock: DailyClock,
        day: int,
        cause: str,
        cause_id: str,
        added: Added,
        hold_overdue: bool,
    ) -> None:
        record, views = account.record, self._views
        outcomes = added.outcomes + account.advance(day)
        day = record.day
        standing = standing_of(account.book, day, self._priors)

        wake_day = standing.wake_day
        if hold_overdue and standing.days_past_due:
            wake_day = max(day, clock.day + 1)  # so that the clock raises what was held back
            if day <= clock.day and len(clock.held) < MAX_HELD_USERS:
                clock.held.add(account.user_id)
        record.wake_day = wake_day
        clock.set_alarm(account)
        if account.overgrown:
            self._overgrown.add(account)

        drawn_view_index = len(views)
        if added.view:
            views.append(added.view)
        # The usual case: the transaction's own view is also the account's newest.
        if not (added.is_newest and added.drawn and added.drawn.created == standing.now):
            views.append(view_of(account.book, standing.now))
        as_of = account.last[0] if day <= account.book.moment else self.calendar.start(day)
        self._steps.append(
            Step(
                account, cause, cause_id, as_of, day, account.sequence, standing, outcomes,
                hold_overdue, len(views) - 1, added.drawn, drawn_view_index,
            )
        )  # fmt: skip

    def _ring(self, clock: DailyClock, until: int) -> None:
        """A replay lives through each day. A live clock that fell behind goes straight to today."""
        partition, size = clock.claim.partition, self._settings.batch_records
        while (alarm_day := clock.next_alarm(until)) is not None:
            day = max(alarm_day if self._replay else until, clock.day)
            users = set(clock.alarms.get(alarm_day, ()))
            if alarm_day in clock.stored_days:
                self.wait_until_saved()
                users |= self._store.alarms(partition, alarm_day)
            ordered = sorted(sorted(users), key=self._store.shard)
            for start in range(0, len(ordered), size):
                self.cache.load(ordered[start : start + size])
                for user_id in ordered[start : start + size]:
                    self._wake(self.cache.accounts[user_id], clock, day, alarm_day)
                if len(self._steps) >= size or self.cache.overfull:
                    self._publish()
            clock.mark_rung(alarm_day)
        clock.day = max(clock.day, until)

    def _wake(self, account: Account, clock: DailyClock, day: int, alarm_day: int) -> None:
        record = account.record
        if 0 < record.wake_day <= day:
            self._step(account, clock, day, "clock", str(day), Added([]), hold_overdue=False)
        elif record.day < alarm_day or account.alarm_day is not None:
            return  # paid since the alarm was set, or already ours with an alarm of its own
        clock.set_alarm(account)
        self.cache.changed[account.user_id] = clock.claim.partition

    def _publish(self) -> None:
        steps, views, self._steps, self._views = self._steps, self._views, [], []
        if steps:
            with self._timed("predict"):
                estimates = estimate(self._predictor, views, self._settings.reasons)
            shadows = self._ask_shadow(steps, views)
            verdicts = []
            if self.fraud:
                with self._timed("fraud"):
                    verdicts = self.fraud.verdicts()
            limits, in_turn = self._settings.warnings, iter(verdicts)
            self._unsaved_steps += len(steps)
            while steps:
                with self._timed("decide"):
                    outputs = decide(steps[:STEPS_AT_ONCE], estimates, limits, shadows, in_turn)
                    del steps[:STEPS_AT_ONCE]
                with self._timed("publish"):
                    for topic, records in outputs.items():
                        self._publisher.publish(topic, records)
        while self._overgrown:
            self._overgrown.pop().compact()
        self._archives = {}
        self.cache.evict()
        if self.cache.overfull:  # with unsaved accounts alone
            self.wait_until_saved()
            self.cache.evict()
        if self.cache.overfull or self._unsaved_steps >= MAX_UNSAVED_STEPS:
            self.checkpoint()

    def _ask_shadow(self, steps: list[Step], views: list[View]) -> dict[int, Forecast]:
        """By the index of the transaction's view."""
        if not (self._shadow and self._shadow.shadow_version):
            return {}
        with self._timed("shadow"):
            drawn = [step.drawn_view_index for step in steps if step.drawn]
            forecasts = self._shadow.shadow_forecasts([views[index] for index in drawn])
        return dict(zip(drawn, forecasts, strict=False))

    def _reload(self, user_id: str) -> Account:
        """Only when a clock tick in mid-batch needed the room."""
        self.cache.load([user_id])
        return self.cache.accounts[user_id]

    def _history(self, account: Account) -> dict[tuple[int, str], Event]:
        archived = self._archive(account).events if account.record.chunk_ids else {}
        return archived | account.recent_events()

    def _archive(self, account: Account) -> Archive:
        if account.user_id not in self._archives:
            stored = self._store.load_chunks(account.user_id)
            if not stored.keys() | account.new_chunks.keys() >= set(account.record.chunk_ids):
                self.wait_until_saved()  # the rest are on their way to the store
                stored = self._store.load_chunks(account.user_id)
            self._archives[account.user_id] = archive_from(account, stored)
        return self._archives[account.user_id]

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.stage_seconds[stage] += time.perf_counter() - started
