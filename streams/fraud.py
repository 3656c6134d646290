"""Keeps a worker's fraud scorer on the promoted model, and fed with every user's reports."""

import time
from contextlib import suppress

import structlog
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from duecast.config import Settings
from duecast.core.events import FraudReport
from duecast.errors import InvalidEventError
from duecast.fraud.promoted import promoted_scorer, read_fraud_pointer
from duecast.fraud.serving import FraudScorer
from duecast.inference.serving import REREAD_SECONDS, Facts
from duecast.inference.triton import TritonClient
from duecast.schemas import FRAUD_REPORTS
from duecast.schemas.codec import Codec
from duecast.streams.kafka import Topics, is_end, kafka_outages, reading_consumer

log = structlog.get_logger()


class FraudFollower:
    def __init__(self, settings: Settings, store: Facts, topics: Topics) -> None:
        self._settings, self._store, self._topics = settings, store, topics
        self._triton, self._codec = TritonClient(settings), Codec(settings)
        self._scorer: FraudScorer | None = None
        self._consumer: Consumer | None = None
        self._reread_at = 0.0

    def scorer(self) -> FraudScorer | None:
        """Call it between batches. None while no fraud model is promoted."""
        if time.monotonic() >= self._reread_at:
            self._reread_at = time.monotonic() + REREAD_SECONDS
            pointer = read_fraud_pointer(self._store)
            version = pointer.serving if pointer else None
            if version != (self._scorer.model_version if self._scorer else None):
                self._switch(version)
        self._read_reports(wait_seconds=0)
        return self._scorer

    def close(self) -> None:
        self._stop_reading()
        self._triton.close()

    def _switch(self, version: str | None) -> None:
        self._stop_reading()
        log.info("fraud model", model_version=version)
        if version is None:
            return
        budget = self._settings.fraud_budget
        self._scorer = promoted_scorer(self._store, self._triton, version, budget)
        name, count = (
            self._topics.name(FRAUD_REPORTS),
            self._topics.partition_counts()[FRAUD_REPORTS],
        )
        self._consumer = reading_consumer(self._settings)
        self._consumer.assign([TopicPartition(name, p, OFFSET_BEGINNING) for p in range(count)])
        unread = set(range(count))
        while unread:  # no payment is scored on half of the reports
            unread -= self._read_reports(wait_seconds=0.1)
            self._topics.partition_counts()  # raises if Kafka has gone

    def _read_reports(self, wait_seconds: float) -> set[int | None]:
        """Returns the partitions whose end was reached."""
        ended: set[int | None] = set()
        if self._consumer is None or self._scorer is None:
            return ended
        with kafka_outages(self._settings):
            for message in self._consumer.consume(10_000, wait_seconds):
                if is_end(message):
                    ended.add(message.partition())
                    continue
                with suppress(InvalidEventError):  # the partition's owner makes the dead letter
                    report = self._codec.decode_event(FRAUD_REPORTS, message.value())
                    assert isinstance(report, FraudReport)
                    self._scorer.reports.add(report)
        return ended

    def _stop_reading(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = self._scorer = None
