"""Keeps a worker's fraud scorer on the promoted model, and fed with every user's reports."""

from collections.abc import Iterable
from contextlib import suppress

import structlog
from confluent_kafka import Message

from duecast.config import Settings
from duecast.core.events import FraudReported
from duecast.engine.fraud import FraudScorer
from duecast.errors import DuecastError, InvalidEventError
from duecast.inference.pointer import CachedPointer, Facts, promoted_info
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.models.fraud.info import FRAUD
from duecast.schemas import FRAUD_REPORTS
from duecast.schemas.codec import Codec
from duecast.streams.reader import TopicReader

log = structlog.get_logger()


class PromotedFraudModel:
    def __init__(self, settings: Settings, store: Facts) -> None:
        self._settings, self._store, self._pointer = settings, store, CachedPointer(store, FRAUD)
        self._triton, self._codec = TritonClient(settings), Codec(settings)
        self._scorer: FraudScorer | None = None
        self._reports: TopicReader | None = None

    def scorer(self) -> FraudScorer | None:
        """Call it between batches. None while no fraud model is promoted."""
        pointer = self._pointer.current()
        version = pointer.serving if pointer else None
        if version != (self._scorer.model_version if self._scorer else None):
            self._switch(version)
        if self._scorer and self._reports:
            self._learn(self._scorer, self._reports.poll(10_000, seconds=0))
        return self._scorer

    def close(self) -> None:
        self._stop_reading()
        self._triton.close()

    def _switch(self, version: str | None) -> None:
        self._stop_reading()
        log.info("fraud model", model_version=version)
        if version is None:
            return
        if (info := promoted_info(self._store, FRAUD, version)) is None:
            raise DuecastError(f"the store lacks fraud model {version}: promote its folder again")
        predictor = TritonPredictor(self._triton, version, FRAUD)
        self._scorer = FraudScorer(info, predictor, self._settings.fraud_budget)
        self._reports = TopicReader(self._settings, [FRAUD_REPORTS])
        self._reports.find_ends()
        self._learn(self._scorer, self._reports.until_ends())  # or scores would rest on some only

    def _learn(self, scorer: FraudScorer, messages: Iterable[Message]) -> None:
        for message in messages:
            with suppress(InvalidEventError):  # the partition's owner makes the dead letter
                report = self._codec.decode_event(FRAUD_REPORTS, message.value())
                assert isinstance(report, FraudReported)
                scorer.reports.add(report)

    def _stop_reading(self) -> None:
        if self._reports:
            self._reports.close()
        self._reports = self._scorer = None
