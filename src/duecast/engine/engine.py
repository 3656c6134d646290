"""The one engine behind the worker, the demo and the backtest.

Work goes through three stages. `apply`, `advance` and `set_back` change accounts, and yield
what they did a part at a time. Each part must go through `predict` and `publish` before the next
is asked for. After any exception an engine is spent: make a new one and read the input again.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, count, islice
from operator import itemgetter
from typing import NamedTuple

from duecast.config import Settings
from duecast.core.account import Account, EventEffect
from duecast.core.as_known import note_arrival
from duecast.core.calendar import Calendar
from duecast.core.events import Event, FraudReported, TransactionCreated
from duecast.core.gaps import Gap, GapNotice, rescorings_between, with_notice
from duecast.core.units import micros_of
from duecast.engine.archives import Archives
from duecast.engine.cache import AccountCache
from duecast.engine.clock import DailyClock
from duecast.engine.decide import Predicted, decide
from duecast.engine.estimates import estimate
from duecast.engine.fraud import FraudScorer
from duecast.engine.outbox import Outbox
from duecast.engine.outputs import fraud_outcome
from duecast.engine.ports import DelayPredictor, Origins, Publisher, Shadow
from duecast.engine.stepper import CORRECTION_SECONDS, Stepper
from duecast.engine.steps import Applied
from duecast.errors import ConflictError, InvalidEventError
from duecast.state.accounts import erased_among
from duecast.state.store import Changes, Store

MAX_UNSAVED_STEPS = 1_000_000
STEPS_AT_ONCE = 256  # their outputs are sent while still in the processor's cache
MAX_OPEN_DEBTS_AT_ONCE = 200_000  # over all steps; it bounds the scorecard's arrays
USERS_WOKEN_GENTLY = 64  # at once
EVENTS_LOOKED_AHEAD = 8  # to tell a mistyped date from a gap


class PartitionEvents(NamedTuple):
    """Consecutive events of one partition."""

    partition: int
    events: Sequence[Event | GapNotice]
    repayments_waiting: bool = False  # more repayments are in the topic, unread
    straying: bool = False  # some of its records may be on other partitions, or on their way


_Queued = tuple[str, int, Event | GapNotice, PartitionEvents]  # with its user and position


class Refusal(NamedTuple):
    position: int  # among all the events of its batch
    user_id: str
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
        self._shadow = shadow
        self.fraud: FraudScorer | None = None  # may be changed between batches
        self.calendar = Calendar(settings.zone)
        self.cache = AccountCache(store, self.calendar, settings.cache_megabytes << 20)
        self.clocks: dict[int, DailyClock] = {}
        self.refusals: list[Refusal] = []  # of the last batch
        self.duplicates = 0  # in the last batch
        self.letters_made_good: list[str] = []  # by events of the last batch
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self.outbox = Outbox(publisher)
        self.stepper = Stepper(self.calendar, settings.priors, replay)
        self.wakes_gently = False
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
        self, batch: Sequence[PartitionEvents], today: int = 0, origins: Origins | None = None
    ) -> Iterator[Applied]:
        """Load accounts and add the events. A live clock will not stop before `today`."""
        self.refusals, self.duplicates, self.letters_made_good = [], 0, []
        stepper, size, day_at = self.stepper, self._settings.batch_records, self.calendar.day_at
        for source in () if self._replay else batch:
            self.clocks[source.partition].next_stop = today
        queue, lags = self._in_working_order(batch), self._out_of_order(batch, today)
        for start in range(0, len(queue), size):
            part = queue[start : start + size]
            with self._timed("load"):
                self.cache.load(map(itemgetter(0), part))
            with self._timed("apply"):
                for user_id, position, event, source in part:
                    clock, day = self.clocks[source.partition], day_at(event.at_us)
                    if self._replay and not isinstance(event, GapNotice):
                        upcoming = partial(self._latest_upcoming, queue, position)
                        latest = clock.pacer.note(user_id, day, upcoming)
                        if latest > clock.day and not source.straying:
                            yield from self._ring(clock, latest)
                    account = self.cache.accounts.get(user_id) or self._reload(user_id)
                    # Saved even for a duplicate: what we read may have come from a former owner,
                    # and only a write under our own claim stops another from replacing it.
                    self.cache.changed[user_id] = source.partition
                    if isinstance(event, GapNotice):
                        self._note_gap(account, clock, event)
                        continue
                    known_day = clock.latest_day if self._replay else today or max(clock.day, day)
                    if not account.record.event_count:
                        account.record.opened_day = known_day
                    if event.revision or day < known_day > account.record.opened_day:
                        at_us = origins.arrived_us(position) if origins and not self._replay else 0
                        note_arrival(
                            event, account, at_us or micros_of(self.calendar.start(known_day))
                        )
                    try:
                        self._add(account, event, day, known_day, position in lags, source)
                    except InvalidEventError as error:
                        self.refusals.append(Refusal(position, user_id, str(error)))
                        if origins:
                            gap = Gap(
                                event.identity, event.revision + (type(error) is ConflictError)
                            )
                            letter_id = origins.letter_id(position)
                            self._note_gap(account, clock, GapNotice(user_id, 0, letter_id, gap))
                    if stepper.applied.open_debts > MAX_OPEN_DEBTS_AT_ONCE:
                        yield stepper.take()
            yield stepper.take()
        self.refusals.sort()

    def advance(self, partition: int, day: int, released_until: float = 0) -> Iterator[Applied]:
        """Move a partition's clock to `day`, and end the holds that last until that time.

        All input that there was then must have been applied. On the wall clock, batches may come
        between its parts.
        """
        clock = self.clocks[partition]
        clock.release(released_until)
        if clock.waits_for(day):
            yield from self._ring(clock, day)
            clock.release(released_until)  # what a former owner held is found only by its alarm
        yield from self._wake_all(clock, clock.released, clock.day, alarm_day=None)
        yield self.stepper.take()

    def set_back(self, partition: int, today: int, user_ids: Iterable[str]) -> Iterator[Applied]:
        """The clock ran ahead. `user_ids` are those who were scored as of days to come."""
        clock = self.clocks[partition]
        for some in batched(user_ids, self._settings.batch_records, strict=False):
            self.cache.load(some)
            for account in map(self.cache.accounts.__getitem__, some):
                effect = EventEffect(account.set_back(today))
                self.stepper.step(account, clock, today, "clock", f"back to {today}", effect)
                self.cache.changed[account.user_id] = partition
            yield self.stepper.take()
        clock.set_back(today)

    def predict(self, applied: Applied) -> Predicted:
        steps, rows, shadows, verdicts = applied.steps, applied.delay_rows, {}, {}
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
        return Predicted(steps, estimates, shadows, verdicts)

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
        while self.stepper.overgrown:
            self.stepper.overgrown.pop().history.compact()
        self._archives.close_all()
        self.cache.evict()

    @property
    def needs_save(self) -> bool:
        """Unsaved accounts fill the cache, or a crash would have too much to repeat."""
        return self.cache.overfull or self._unsaved_steps >= MAX_UNSAVED_STEPS

    def take_changes(
        self, offsets: Mapping[int, dict[str, int]] = {}, whole: bool = True
    ) -> list[Changes]:
        """What to save: the `whole`, with any offsets that have moved, or what the outbox needs.

        Work may go on meanwhile, but `mark_saved` must come before the next.
        """
        senders = self.outbox.take()
        for user_id, partition in senders.items():
            self.clocks[partition].set_alarm_today(user_id)
        by_partition = {}
        for partition, clock in self.clocks.items():
            if whole:
                clock.set_alarms_for_held(self.cache.is_unsaved)
            by_partition[partition] = clock.take_changes(offsets.get(partition), whole)
        self.cache.take_changes(by_partition, None if whole else senders)
        self._unsaved_steps *= not whole
        return [each for each in by_partition.values() if not each.is_empty]

    def mark_saved(self) -> None:
        self.cache.changed.update(self.outbox.send_taken())
        self.cache.mark_saved()
        for clock in self.clocks.values():
            clock.mark_saved()

    def notice_erasure(self, user_id: str) -> None:
        """Drop what is held of a user whom the store says was erased, and tell consumers."""
        if erased_among(self._store, [user_id]):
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

    def _in_working_order(self, batch: Sequence[PartitionEvents]) -> list[_Queued]:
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

    def _out_of_order(self, batch: Sequence[PartitionEvents], today: int) -> set[int]:
        """The positions of events that come over a day after later ones, on the wall clock."""
        behind, start = set[int](), 0
        for source in () if self._replay else batch:
            clock = self.clocks[source.partition]
            latest = max(clock.latest_day, clock.day)
            for position, event in enumerate(source.events, start):
                if (day := self.calendar.day_at(event.at_us)) > latest:
                    latest = min(day, today or day)
                elif day < latest - 1:
                    behind.add(position)
            clock.pacer.pace.latest_day, start = latest, start + len(source.events)
        return behind

    def _latest_upcoming(self, queue: list[_Queued], position: int) -> int | None:
        """Of the next events of other users in its partition. None if too few are at hand."""
        user_id, _, _, source = queue[position]
        following = queue[position + 1 : position + 1 + EVENTS_LOOKED_AHEAD]
        times = [e.at_us for user, _, e, of in following if of is source and user != user_id]
        return self.calendar.day_at(max(times)) if len(times) > 1 else None

    def _add(
        self,
        account: Account,
        event: Event,
        day: int,
        known_day: int,
        out_of_order: bool,
        source: PartitionEvents,
    ) -> None:
        clock, stepper, record = self.clocks[source.partition], self.stepper, account.record
        effect = account.add(event, self._archives.open)
        filled = (
            [key for key, gap in record.gaps.items() if gap.is_filled_by(event)]
            if record.gaps
            else ()
        )
        for letter_id in filled:
            self.letters_made_good.append(letter_id)
            notice = GapNotice(event.user_id, 0, letter_id, None)
            self._note_gap(account, clock, notice, rescore=effect is None)
        if effect is None:
            self.duplicates += 1
            self._adopt(account, clock)
            return
        if self.fraud and effect.drawn and isinstance(event, TransactionCreated):
            row = self.fraud.row_for(
                account, event, lambda: self._archives.transactions(account).values()
            )
            if row:
                stepper.applied.fraud_rows[len(stepper.applied.steps)] = row
        if effect.outcomes and record.restates and record.chunk_ids:
            self._archives.recall_forecasts(account, effect.outcomes)
        cause: str = "transaction" if isinstance(event, TransactionCreated) else event.kind
        cause_id = event.identity[1]
        if event.revision or event.void:
            cause, cause_id = "correction", f"{event.identity} {event.revision}"
        if day < known_day - 1:
            stepper.note_late_event(account, out_of_order or source.straying or self._replay)
        day = max(min(day, known_day), clock.day)  # a date to come makes nothing overdue sooner
        if source.straying and self._replay and account.profile.has_overdue(day):
            stepper.doubt(account, out_of_order=True)
        hold = not self._replay and (source.repayments_waiting or day > clock.day)
        stepper.step(account, clock, day, cause, cause_id, effect, hold)

    def _note_gap(
        self, account: Account, clock: DailyClock, notice: GapNotice, rescore: bool = True
    ) -> None:
        record, before = account.record, account.record.gaps or {}
        if record.erased_at_us:
            return
        after = with_notice(before, notice)
        record.gaps, rescorings = after or None, rescorings_between(before, after)
        record.rescorings += rescorings
        if rescore and record.event_count and rescorings:
            cause = "refusal" if notice.gap else "refusal_closed"
            self.stepper.step(
                account, clock, clock.day, cause, notice.letter_id, EventEffect([]), True
            )
        else:
            self._adopt(account, clock)

    def _adopt(self, account: Account, clock: DailyClock) -> None:
        """Take on what a former owner may have stored after our claim, its alarms unseen."""
        record = account.record
        if record.has_unsent:
            self.outbox.watch(account, clock.claim.partition)
        if 0 < record.wake_day <= clock.day:
            clock.hold(account.user_id, self.stepper.now)
        if (record.warnings.withheld or record.backfill) and account.user_id not in clock.held:
            clock.hold(account.user_id, self.stepper.now + CORRECTION_SECONDS)
        clock.set_alarm(account)

    def _ring(self, clock: DailyClock, until: int) -> Iterator[Applied]:
        """A replay lives through each day. A live clock that fell behind goes straight to today."""
        if not self._replay:
            clock.day = max(clock.day, until)
        while (alarm_day := clock.next_alarm(until)) is not None:
            day = max(alarm_day if self._replay else until, clock.day)
            yield from self._wake_all(clock, clock.users_on(alarm_day, self._store), day, alarm_day)
            clock.mark_rung(alarm_day)
        clock.day = max(clock.day, until)

    def _wake_all(
        self, clock: DailyClock, user_ids: set[str], day: int, alarm_day: int | None
    ) -> Iterator[Applied]:
        users, partition = (
            iter(sorted(sorted(user_ids), key=self._store.shard)),
            clock.claim.partition,
        )
        size = self._settings.batch_records
        while some := list(islice(users, USERS_WOKEN_GENTLY if self.wakes_gently else size)):
            self.cache.load(some)
            for account in map(self.cache.accounts.__getitem__, some):
                record = account.record
                if has_unsent := record.has_unsent:
                    self.outbox.watch(account, partition)
                stepped = self.stepper.wake(account, clock, day)
                # Else it was paid since the alarm was set, or is ours with an alarm of its own.
                is_new_to_us = account.alarm_day is None and record.day >= (alarm_day or 0)
                if stepped or has_unsent or is_new_to_us or account.user_id in clock.held:
                    clock.set_alarm(account)
                    self.cache.changed[account.user_id] = partition
            if not self._replay or len(self.stepper.applied.steps) >= size or self.cache.overfull:
                yield self.stepper.take()

    def _reload(self, user_id: str) -> Account:
        """Only when a clock tick in mid-batch needed the room."""
        self.cache.load([user_id])
        return self.cache.accounts[user_id]

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.stage_seconds[stage] += time.perf_counter() - started
