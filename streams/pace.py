"""When to checkpoint.

Saving less often puts more accounts in each request, and writes a busy user once for many events.
Saving more often keeps the store fresh for the API, and leaves less to repeat after a crash.
"""

import time

QUIET_SECONDS, BUSY_SECONDS, BACKLOG_SECONDS = 0.5, 5.0, 60.0
QUIET_ACCOUNTS, BACKLOG_EVENTS = 100, 4096
ACCOUNTS_PER_SECOND = 1000  # saving an account costs as much as scoring an event


class Pace:
    def __init__(self) -> None:
        self.in_backlog = False  # from a large batch until all is read
        self._batch_at = 0.0
        self._checkpoint_at = time.monotonic()
        self._turn = -1
        self._save_soon = True  # so that a worker whose servers keep failing still gets ahead

    def note_batch(self, events: int, turn: int) -> None:
        """`turn` is the partition whose backlog is being fetched."""
        self._save_soon |= turn != self._turn
        self._turn = turn
        self.in_backlog |= events >= BACKLOG_EVENTS
        self._batch_at = time.monotonic()

    def note_checkpoint(self) -> None:
        self._checkpoint_at = time.monotonic()
        self._save_soon &= not self.in_backlog

    def checkpoint_is_due(self, changed_accounts: int) -> bool:
        now, interval = time.monotonic(), QUIET_SECONDS
        if self.in_backlog:
            interval = BUSY_SECONDS if self._save_soon else BACKLOG_SECONDS
        elif changed_accounts > QUIET_ACCOUNTS and now - self._batch_at < QUIET_SECONDS:
            interval = max(BUSY_SECONDS, changed_accounts / ACCOUNTS_PER_SECOND)
        return now - self._checkpoint_at >= min(interval, BACKLOG_SECONDS)
