"""What the worker tells Prometheus, and whether it is healthy."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from confluent_kafka import Message
from prometheus_client import Counter, Gauge, Histogram

from duecast import schemas
from duecast.engine.engine import Engine
from duecast.streams.publisher import KafkaPublisher

SAMPLE_EVERY = 16
LONGEST_CALL_SECONDS = 900  # a scan of all accounts, or of a topic, is one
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


class MeteredPublisher(KafkaPublisher):
    def publish(self, topic: str, records: Sequence[Any]) -> None:
        super().publish(topic, records)
        if topic == schemas.SCORES:
            for record in records[::SAMPLE_EVERY]:
                SCORE.observe(record.score)
        elif topic == schemas.WARNINGS:
            for record in records:
                if record.state == "raised":
                    WARNINGS.labels(record.kind).inc()


def note_batch(messages: Sequence[Message], engine: Engine) -> None:
    now = time.time()
    EVENTS.inc(len(messages))
    BATCH_RECORDS.observe(len(messages))
    if engine.duplicates:
        DUPLICATES.inc(engine.duplicates)
    for message in messages[::SAMPLE_EVERY]:
        LATENCY.observe(now - message.timestamp()[1] / 1000)
    while engine.stage_seconds:
        stage, seconds = engine.stage_seconds.popitem()
        of_stage(stage).observe(seconds)


class Health:
    """Ready: in the group, with every server answering. Healthy: not stuck behind a backlog.

    Alive: not hung, though it may be waiting out an outage, which a restart would not end.
    """

    def __init__(self, stall_seconds: float) -> None:
        self.ready = False
        self._stall_seconds = stall_seconds
        self._progress_at = self._life_at = time.monotonic()

    def note_life(self) -> None:
        self._life_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._life_at < LONGEST_CALL_SECONDS

    def note_progress(self) -> None:
        """Offsets moved, or there was nothing to do."""
        self._progress_at = time.monotonic()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._progress_at < self._stall_seconds
