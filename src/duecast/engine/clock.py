"""One partition's daily clock: its day, and which users to look at on which later days."""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from msgspec.structs import replace

from duecast.core.account import Account
from duecast.engine.pace import Pacer
from duecast.state.store import Changes, Claim, Progress, Store

MAX_HELD_USERS = 200_000  # any more wait for the clock to move


class DailyClock:
    def __init__(self, claim: Claim, stored_days: set[int]) -> None:
        self.claim, self.day, self.stored_days = claim, claim.day, stored_days
        self.pacer = Pacer(replace(claim.progress.pace))
        self.pacer.pace.latest_day = max(self.latest_day, claim.day)
        self.alarms: defaultdict[int, set[str]] = defaultdict(set)  # not saved yet
        # Whose warnings wait for all input that there is at this time.
        self.held: dict[str, float] = {}
        self.first_release = inf  # no later than any of those times
        self.released: set[str] = set()  # and not yet looked at
        self.next_stop = 0  # earlier alarms would all ring then, so a backlog needs only one
        self._saving: dict[int, set[str]] = {}  # alarms that the store may not have yet
        self._saved_day = claim.day
        self._rung: set[int] = set()
        self._oldest_at_claim = min(stored_days, default=inf)  # a crash can leave some unrung

    @property
    def latest_day(self) -> int:
        """That events have reached. The clock may not have got there yet."""
        return self.pacer.pace.latest_day

    def waits_for(self, today: int) -> bool:
        return self.day < today or self._oldest_at_claim <= today

    def set_back(self, day: int) -> None:
        self.day = self.pacer.pace.latest_day = day

    def set_alarm(self, account: Account) -> None:
        """Also for a day that was loaded: a former owner may have stored it after our claim."""
        day = account.record.wake_day
        if 0 < day < self.next_stop:
            day = self.next_stop
        if day and day != account.alarm_day:
            self.alarms[day].add(account.user_id)
        account.alarm_day = day

    def hold(self, user_id: str, until: float) -> None:
        held = self.held
        if until > held.get(user_id, -inf) and (len(held) < MAX_HELD_USERS or user_id in held):
            held[user_id] = until
            if until < self.first_release:
                self.first_release = until

    def release(self, until: float) -> None:
        if self.first_release <= until:
            self.released |= {user_id for user_id, time in self.held.items() if time <= until}
            self.held = {user_id: time for user_id, time in self.held.items() if time > until}
            self.first_release = min(self.held.values(), default=inf)

    def set_alarm_today(self, user_id: str) -> None:
        """It rings for whoever takes over. Call it just before `take_changes`."""
        self.alarms[self.day].add(user_id)
        self._rung.discard(self.day)  # or the save would drop it with the day's others

    def set_alarms_for_held(self, is_unsaved: Callable[[str], bool]) -> None:
        """Those who were held at the last save have one, unless it has rung since."""
        held = [*self.held, *self.released]
        for user_id in held if self._rung else filter(is_unsaved, held):
            self.set_alarm_today(user_id)

    def next_alarm(self, until: int) -> int | None:
        day = min((*self.stored_days, *self.alarms), default=None)
        return day if day is not None and day <= until else None

    def users_on(self, day: int, store: Store) -> set[str]:
        stored = store.alarms(self.claim.partition, day) if day in self.stored_days else set()
        return stored.union(self.alarms.get(day, ()), self._saving.get(day, ()))

    def mark_rung(self, day: int) -> None:
        self.alarms.pop(day, None)
        self._saving.pop(day, None)
        self._oldest_at_claim = inf
        if day in self.stored_days:
            self.stored_days.remove(day)
            self._rung.add(day)

    def take_changes(self, offsets: dict[str, int] | None, whole: bool) -> Changes:
        """Unless the save is `whole`, it says nothing of what has been done."""
        changes = Changes(self.claim, None, alarms=dict(self.alarms))
        self.stored_days |= self.alarms.keys()
        self._saving, self.alarms = dict(self.alarms), defaultdict(set)
        if whole:
            changes.day = self.day if self.day != self._saved_day else None
            changes.rung, self._rung, self._saved_day = self._rung, set(), self.day
            if offsets:
                changes.progress = Progress(offsets, replace(self.pacer.pace))
        return changes

    def mark_saved(self) -> None:
        self._saving = {}
