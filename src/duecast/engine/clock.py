"""One partition's daily clock: its day, and which users to look at on which later days."""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from duecast.core.account import Account
from duecast.state.store import Changes, Claim, Store

LONGEST_LONE_JUMP_DAYS = 366
MAX_HELD_USERS = 10_000  # any more wait for the next day


class DailyClock:
    def __init__(self, claim: Claim, stored_days: set[int]) -> None:
        self.claim, self.day, self.stored_days = claim, claim.day, stored_days
        self.alarms: defaultdict[int, set[str]] = defaultdict(set)  # not saved yet
        # Whose warnings wait for unread repayments and, after a correction, until this time.
        self.held: dict[str, float] = {}
        self.next_stop = 0  # earlier alarms would all ring then, so a backlog needs only one
        self._saving: dict[int, set[str]] = {}  # alarms that the store may not have yet
        self._saved_day = claim.day
        self._rung: set[int] = set()
        self._doubtful_day = 0
        self._oldest_at_claim = min(stored_days, default=inf)  # a crash can leave some unrung

    def waits_for(self, today: int) -> bool:
        return self.day < today or self._oldest_at_claim <= today

    def set_alarm(self, account: Account) -> None:
        """Also for a day that was loaded: a former owner may have stored it after our claim."""
        day = account.record.wake_day
        if 0 < day < self.next_stop:
            day = self.next_stop
        if day and day != account.alarm_day:
            self.alarms[day].add(account.user_id)
        account.alarm_day = day

    def hold(self, user_id: str, until: float = 0) -> None:
        if user_id in self.held or len(self.held) < MAX_HELD_USERS:
            self.held[user_id] = max(until, self.held.get(user_id, 0))

    def set_alarm_today(self, user_id: str) -> None:
        """It rings for whoever takes over. Call it just before `take_changes`."""
        self.alarms[self.day].add(user_id)
        self._rung.discard(self.day)  # or the save would drop it with the day's others

    def set_alarms_for_held(self, is_unsaved: Callable[[str], bool]) -> None:
        """Those who were held at the last save have one, unless it has rung since."""
        for user_id in list(self.held) if self._rung else filter(is_unsaved, self.held):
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

    def believable(self, event_day: int) -> int:
        """How far an event may move the clock. A long jump takes two events in a row."""
        earlier, self._doubtful_day = self._doubtful_day, 0
        if event_day - max(self.day, earlier) <= LONGEST_LONE_JUMP_DAYS:
            return max(event_day, self.day)
        self._doubtful_day = event_day
        return max(min(event_day, earlier), self.day)

    @property
    def changed(self) -> bool:
        return self.day != self._saved_day or bool(self.alarms or self._rung)

    def take_changes(self) -> Changes:
        changes = Changes(self.claim, self.day, alarms=dict(self.alarms), rung=self._rung)
        self.stored_days |= self.alarms.keys()
        self._saving = dict(self.alarms)
        self.alarms, self._rung, self._saved_day = defaultdict(set), set(), self.day
        return changes

    def mark_saved(self) -> None:
        self._saving = {}
