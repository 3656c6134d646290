"""How far events may move a replay's clock. One mistyped date must not age every debt."""

from collections.abc import Callable

from duecast.state.store import Pace

USUAL_JUMP_DAYS, UNUSUAL_JUMP_DAYS, LONGEST_LONE_JUMP_DAYS = 31, 60, 366
EVENTS_TO_JUDGE = 50  # after which the longest gap between them says what is usual
EVENTS_OF_ONE_USER = 3  # in a row. An invoice and its payment can share a slip


class Pacer:
    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self._doubted: list[tuple[str, int]] = []  # the last events, if in a row

    def note(self, user_id: str, day: int, latest_upcoming: Callable[[], int | None]) -> int:
        """Returns the latest day that is believed."""
        pace = self.pace
        pace.events += 1
        if day - pace.latest_day > USUAL_JUMP_DAYS:
            day = self._believed(user_id, day, latest_upcoming())
        else:
            self._doubted = []
        if day > pace.latest_day:
            if pace.latest_day:
                pace.longest_gap_days = max(pace.longest_gap_days, day - pace.latest_day)
            pace.latest_day = day
        return pace.latest_day

    def _believed(self, user_id: str, day: int, upcoming: int | None) -> int:
        pace, earlier, self._doubted = self.pace, self._doubted, []
        if upcoming is not None and upcoming < day - UNUSUAL_JUMP_DAYS:
            return 0 if pace.latest_day else upcoming
        limit = LONGEST_LONE_JUMP_DAYS
        if pace.events > EVENTS_TO_JUDGE:
            limit = min(limit, max(UNUSUAL_JUMP_DAYS, 3 * pace.longest_gap_days))
        if not pace.latest_day or day - pace.latest_day <= limit:
            return day
        row = [*earlier, (user_id, day)]
        if len(row) < EVENTS_OF_ONE_USER and all(user == user_id for user, _ in row):
            self._doubted = row
            return 0
        first = min(each for _, each in row)
        return day if day - first <= limit else first
