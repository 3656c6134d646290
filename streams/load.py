"""The one place that decides whether the worker is live or in a backlog, and what follows.

Live, each event is answered at once and saves keep out of its way. In a backlog nobody waits for
one record, so outputs go in bulk, saves are rare, and partitions that are far behind are read one
at a time: only one partition's accounts then need room in the cache, and they are saved once.
"""

import time
from collections.abc import Mapping

from duecast.streams.kafka import Position
from duecast.streams.merge import PartitionBuffer

BACKLOG_EVENTS = 4096  # in one batch
FAR_BEHIND_RECORDS = 10_000  # in one partition of one topic
BATCHES_SORTED_TOGETHER = 8
SECONDS_PER_PARTITION = 60.0
QUIET_SECONDS, BUSY_SECONDS, BACKLOG_SECONDS = 0.5, 5.0, 60.0
WARNING_SECONDS = 0.1  # between two saves for warnings alone
QUIET_ACCOUNTS, FEWEST_PACKED = 100, 16
ACCOUNTS_PER_SECOND = 1000  # saving an account costs as much as scoring an event


class LoadPolicy:
    def __init__(self, batch_records: int) -> None:
        self.in_backlog = False  # from a large batch or a far-behind partition, until all is read
        self._batch_records = batch_records
        self._catching_up, self._catching_up_until = -1, 0.0  # the partition being read
        self._batch_at, self._checkpoint_at = 0.0, time.monotonic()
        self._warned_at = 0.0
        self._due_since: float | None = None
        self._save_soon = True  # so that a worker whose servers keep failing still gets ahead

    def batch_limit(self, may_reorder: bool) -> int:
        """Sorted by user, a larger batch reads each account's memory once for several events."""
        return self._batch_records * (BATCHES_SORTED_TOGETHER if may_reorder else 1)

    def postponed(self, buffers: Mapping[Position, PartitionBuffer]) -> set[Position]:
        """What not to fetch for now. A partition that is nearly caught up never waits."""
        behind = {at[1] for at, buffer in buffers.items() if buffer.backlog > FAR_BEHIND_RECORDS}
        if not behind:
            return set()
        self.in_backlog, now = True, time.monotonic()
        if self._catching_up not in behind or now >= self._catching_up_until:
            following = min({each for each in behind if each > self._catching_up} or behind)
            self._save_soon |= following != self._catching_up
            self._catching_up, self._catching_up_until = following, now + SECONDS_PER_PARTITION
        # A paused one could not tell us that it is no longer at its end.
        unread = (at for at, buffer in buffers.items() if buffer.unfetched > 0)
        return {at for at in unread if at[1] in behind and at[1] != self._catching_up}

    def note_assignment(self) -> None:
        self.in_backlog, self._save_soon = False, True

    def note_batch(self, events: int) -> None:
        if events:
            self._batch_at = time.monotonic()
            self.in_backlog |= events >= BACKLOG_EVENTS

    def note_all_read(self) -> None:
        self.in_backlog = False

    def note_checkpoint(self) -> None:
        self._checkpoint_at, self._due_since = time.monotonic(), None
        self._save_soon &= not self.in_backlog

    def may_save_for_warnings(self) -> bool:
        """A warning is sent once it is saved, and should not wait for everyone's turn."""
        now = time.monotonic()
        if now - self._warned_at < (BUSY_SECONDS if self.in_backlog else WARNING_SECONDS):
            return False
        self._warned_at = now
        return True

    def checkpoint_is_due(self, changed_accounts: int) -> bool:
        """Saving less often puts more accounts in each request, and writes a busy user once.

        Saving more often keeps the store fresh for the API, and leaves less to repeat.
        """
        now, interval = time.monotonic(), QUIET_SECONDS
        if self.in_backlog:
            interval = BUSY_SECONDS if self._save_soon else BACKLOG_SECONDS
        elif changed_accounts > QUIET_ACCOUNTS and now - self._batch_at < QUIET_SECONDS:
            interval = max(BUSY_SECONDS, changed_accounts / ACCOUNTS_PER_SECOND)
        if self._due_since is None and now - self._checkpoint_at >= min(interval, BACKLOG_SECONDS):
            self._due_since = now
        return self._due_since is not None

    def accounts_to_pack(self, events: int) -> int:
        """After a live batch. Any sooner, a busy user would be packed many times for one save."""
        return 0 if self._due_since is None else 2 * events + FEWEST_PACKED

    def waits_for_packing(self, unpacked_accounts: int) -> bool:
        """Live batches pack a few each, where all at once would stall them."""
        now = time.monotonic()
        is_busy = unpacked_accounts > QUIET_ACCOUNTS and now - self._batch_at < QUIET_SECONDS
        return is_busy and now - (self._due_since or now) < BUSY_SECONDS
