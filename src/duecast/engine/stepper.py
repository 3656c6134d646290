"""What an event or a day does to an account: the steps that wait for the model."""

from datetime import datetime

from duecast.core.account import Account, EventEffect
from duecast.core.aging import aging_of
from duecast.core.backfill import Backfill
from duecast.core.calendar import Calendar
from duecast.core.cohorts import Priors
from duecast.core.tokenizer import delay_row
from duecast.core.units import MICROSECOND, time_of
from duecast.engine.clock import DailyClock
from duecast.engine.steps import Applied, Step

CORRECTION_SECONDS = 60  # how long warnings wait for the rest of a correction
LATE_EVENT_SECONDS = 10  # and for the rest of a user's past
# Each late event also keeps everyone waiting a second longer, within these bounds.
BACKFILL_PAUSE_SECONDS, LONGEST_BACKFILL_SECONDS = 30, 3600


class Stepper:
    def __init__(self, calendar: Calendar, priors: Priors | None, replay: bool) -> None:
        self._calendar, self._priors, self._replay = calendar, priors, replay
        self.now = 0.0  # in seconds, by any steady clock. Whoever has one keeps it current
        self.applied = Applied()
        self.overgrown: set[Account] = set()  # to compact once their forecasts are kept
        self._backfill_since = self._backfill_until = 0.0

    @property
    def is_backfilling(self) -> bool:
        """Late events are pouring in, so the end of the input is not the end of the past."""
        since, until = self._backfill_since, self._backfill_until
        return self.now < until and self.now - since < LONGEST_BACKFILL_SECONDS

    def take(self) -> Applied:
        applied, self.applied = self.applied, Applied()
        return applied

    def note_late_event(self, account: Account, out_of_order: bool) -> None:
        now = self.now
        if self._backfill_until <= now:
            self._backfill_since = self._backfill_until = now
        if self._backfill_until < now + BACKFILL_PAUSE_SECONDS:
            self._backfill_until += 1
        self.doubt(account, out_of_order)

    def doubt(self, account: Account, out_of_order: bool) -> None:
        record = account.record
        backfill = record.backfill = record.backfill or Backfill()
        if out_of_order and backfill.trusted_day is None:
            backfill.trusted_day = record.day

    def wake(self, account: Account, clock: DailyClock, day: int) -> bool:
        """Its alarm has rung, or its hold has ended. Returns whether that gave it a step."""
        record, user_id = account.record, account.user_id
        backfill, is_released = record.backfill, user_id in clock.released
        is_due, waits = 0 < record.wake_day <= day, bool(record.warnings.withheld or backfill)
        if self._replay and is_due and not (backfill and backfill.published_sequence):
            clock.held.pop(user_id, None)  # a whole day has passed
        elif waits and not is_released and user_id not in clock.held:  # a former owner held it
            clock.hold(user_id, self.now + CORRECTION_SECONDS)
        if record.day > day:  # what is released must wait for the clock to get there
            return False
        clock.released.discard(user_id)
        if user_id in clock.held and record.day == day:
            record.wake_day = max(record.wake_day, day + 1) if waits or is_due else record.wake_day
            return False
        if is_due or (is_released and waits):
            self.step(account, clock, day, "clock", str(day), EventEffect([]))
            return True
        return False

    def step(
        self,
        account: Account,
        clock: DailyClock,
        day: int,
        cause: str,
        cause_id: str,
        effect: EventEffect,
        hold_overdue: bool = False,
    ) -> None:
        """With `hold_overdue`, unread input may show that less is overdue."""
        record, profile, applied = account.record, account.profile, self.applied
        outcomes, user_id, drawn = (
            effect.outcomes + account.advance(day),
            account.user_id,
            effect.drawn,
        )
        day, ended, is_tick = record.day, None, cause == "clock"
        if effect.awaits_more:
            clock.hold(user_id, self.now + CORRECTION_SECONDS)
        if backfill := record.backfill:
            if is_tick and user_id not in clock.held:
                ended, backfill = account.end_backfill(outcomes), None
            else:
                if drawn:
                    backfill.drawn.add(drawn.transaction.transaction_id)
                outcomes, profile = backfill.sift(outcomes), backfill.confirmed(profile, day)
                if not is_tick:
                    clock.hold(user_id, self.now + LATE_EVENT_SECONDS)
        aging = aging_of(profile, day, self._priors)

        wake_day, unmatched = aging.wake_day, account.fold.unmatched
        hold_all = bool(backfill) or effect.awaits_more or clock.held.get(user_id, 0) > self.now
        if hold_overdue := hold_all or (hold_overdue and bool(aging.days_past_due or unmatched)):
            wake_day = day + 1 if is_tick else max(day, clock.day + 1)  # if nothing releases it
            if not hold_all:
                clock.hold(user_id, self.now)
        record.wake_day = wake_day
        clock.set_alarm(account)
        if account.history.overgrown:
            self.overgrown.add(account)

        rows = applied.delay_rows
        drawn_row_index = len(rows)
        if effect.row:
            rows.append(effect.row)
        # The usual case: the transaction's own row is also the account's newest.
        if not (effect.is_newest and drawn and drawn.created_local_us == aging.now_local_us):
            rows.append(delay_row(profile, aging.now_local_us))
        applied.open_debts += len(profile.debts)
        applied.steps.append(
            Step(
                account, clock.claim, cause, cause_id, self._as_of(account), day, account.sequence,
                aging, outcomes, record.restates, unmatched, hold_overdue, hold_all, backfill,
                bool(record.gaps) or profile is not account.profile, len(applied.steps),
                len(rows) - 1, drawn, drawn_row_index, ended,
            )
        )  # fmt: skip

    def _as_of(self, account: Account) -> datetime:
        day, last_us = account.record.day, account.last[0]
        last_day = self._calendar.day_at(last_us)
        if last_day == day:
            return time_of(last_us)
        return (
            self._calendar.start(day)
            if last_day < day
            else self._calendar.start(day + 1) - MICROSECOND
        )
