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
        self._started_at = self._checkpoint_at = time.monotonic()

    def note_batch(self, events: int) -> None:
        self.in_backlog |= events >= BACKLOG_EVENTS
        self._batch_at = time.monotonic()

    def note_checkpoint(self) -> None:
        self._checkpoint_at = time.monotonic()

    def checkpoint_is_due(self, changed_accounts: int) -> bool:
        now, interval = time.monotonic(), QUIET_SECONDS
        if self.in_backlog:
            # Sooner at first, so that a worker whose servers keep failing still gets ahead.
            interval = BUSY_SECONDS + 5 * (self._checkpoint_at - self._started_at)
        elif changed_accounts > QUIET_ACCOUNTS and now - self._batch_at < QUIET_SECONDS:
            interval = max(BUSY_SECONDS, changed_accounts / ACCOUNTS_PER_SECOND)
        return now - self._checkpoint_at >= min(interval, BACKLOG_SECONDS)
