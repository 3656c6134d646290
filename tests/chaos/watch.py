"""Watches the scores from outside, as a subscriber would."""

import time

from duecast.errors import UnavailableError
from duecast.schemas import SCORES
from duecast.streams.kafka import Topics

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 180


class WarningState:
    """All topics share keys and a partition count, so a score's partition is its input's."""

    def __init__(self, settings):
        self._topics = Topics(settings)
        self._positions = [(self._topics.name(SCORES), p) for p in range(self._topics.ensure())]

    def longest_silence(self, until, check):
        """The longest that a partition gets no score, until all have one after `until()` holds."""
        started = time.monotonic()
        ends, heard = self._ends(), dict.fromkeys(self._positions, started)
        longest, held_since = 0.0, None
        while held_since is None or min(heard.values()) <= held_since:
            time.sleep(POLL_SECONDS)
            check()
            earlier, ends, now = ends, self._ends() or ends, time.monotonic()
            assert now - started < PATIENCE_SECONDS, "scoring did not start again"
            longest = max(longest, now - min(heard.values()))
            heard |= {at: now for at, end in earlier.items() if ends[at] > end}
            if held_since is None and until():
                held_since = now + 2 * POLL_SECONDS
        return longest

    def _ends(self):
        try:
            return self._topics.end_offsets(self._positions)
        except UnavailableError:
            return {}
