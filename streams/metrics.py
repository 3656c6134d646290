"""What the worker tells Prometheus, and whether it is healthy."""

import time
from functools import cache

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)

LAG = Gauge("duecast_lag_records", "Input records of this worker's partitions not yet scored")
CACHED_ACCOUNTS = Gauge("duecast_cached_accounts", "Accounts held in memory")
EVENTS = Counter("duecast_events_total", "Events processed, duplicates included")
DUPLICATES = Counter("duecast_duplicates_total", "Events that were already known")
DEAD_LETTERS = Counter("duecast_dead_letters_total", "Records refused")
WARNINGS = Counter("duecast_warnings_total", "Warnings raised", ["kind"])
OUTAGES = Counter("duecast_outages_total", "Times that a server failed and work was started again")
LATENCY = Histogram(
    "duecast_latency_seconds", "From a record's timestamp to its score, sampled", buckets=_SECONDS
)
BATCH_RECORDS = Histogram(
    "duecast_batch_records", "Events in a batch", buckets=(1, 4, 16, 64, 256, 1024, 4096, 16384)
)
STAGE_SECONDS = Histogram(
    "duecast_stage_seconds", "Time in each stage of a batch", ["stage"], buckets=_SECONDS
)
SCORE = Histogram("duecast_score", "Published scores, sampled", buckets=range(100, 1001, 100))

of_stage = cache(STAGE_SECONDS.labels)


class Health:
    """Ready: in the group, with every server answering. Healthy: not stuck behind a backlog."""

    def __init__(self, stall_seconds: float) -> None:
        self.ready = False
        self._stall_seconds = stall_seconds
        self._progress_at = time.monotonic()

    def note_progress(self) -> None:
        """Offsets moved, or there was nothing to do."""
        self._progress_at = time.monotonic()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._progress_at < self._stall_seconds
