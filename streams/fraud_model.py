"""Keeps a worker's fraud scorer on the promoted model, and fed with every user's reports."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import batched

import structlog
from confluent_kafka import Message

from duecast.config import Settings
from duecast.core.events import FraudReported
from duecast.engine.fraud import FraudScorer
from duecast.errors import InvalidEventError
from duecast.inference.following import Follower
from duecast.inference.pointer import CachedPointer
from duecast.inference.triton import TritonClient, TritonPredictor, served_info
from duecast.models.fraud.info import FRAUD
from duecast.schemas import FRAUD_REPORTS
from duecast.schemas.codec import Codec
from duecast.state.accounts import erased_among
from duecast.state.cassandra import CassandraStore
from duecast.streams.markers import is_erasure, key_of
from duecast.streams.reader import RECORDS_AT_ONCE, TopicReader

log = structlog.get_logger()


class PromotedFraudModel:
    def __init__(self, settings: Settings, store: CassandraStore) -> None:
        self._settings, self._store, self._pointer = settings, store, CachedPointer(store, FRAUD)
        self._triton, self._codec = TritonClient(settings), Codec(settings)
        self._follower = Follower(self._triton, FRAUD)
        self._scorer: FraudScorer | None = None
        self._reports: TopicReader | None = None

    def scorer(self) -> FraudScorer | None:
        """Call it between batches. None while no fraud model is promoted."""
        if not (pointer := self._pointer.current()):
            self._stop_reading()
        elif not self._scorer:
            self._switch(self._follower.wait_for(pointer.serving))
        elif pointer.serving != self._scorer.model_version and (
            predictor := self._follower.if_ready(pointer.serving)
        ):
            self._switch(predictor)
        if self._scorer and self._reports and (new := self._reports.poll(10_000, seconds=0)):
            for report in self._reports_in(new):
                self._scorer.learn(report)
            if erased := erased_among(self._store, set(map(key_of, filter(is_erasure, new)))):
                self._scorer.reports.forget(erased)
        return self._scorer

    def close(self) -> None:
        self._stop_reading()
        self._triton.close()

    def _switch(self, predictor: TritonPredictor) -> None:
        self._stop_reading()
        log.info("fraud model", model_version=predictor.model_version)
        info = served_info(self._store, self._triton, FRAUD, predictor.model_version)
        self._reports = TopicReader(self._settings, [FRAUD_REPORTS])
        self._reports.find_ends(skip_to_them=True)
        self._scorer = FraudScorer(info, predictor, self._settings.fraud_budget, self._all_reports)

    def _all_reports(self) -> Iterator[FraudReported]:
        with closing(TopicReader(self._settings, [FRAUD_REPORTS])) as reader:
            reader.find_ends()
            for some in batched(reader.until_ends(), RECORDS_AT_ONCE, strict=False):
                yield from self._reports_in(some)

    def _reports_in(self, messages: Iterable[Message]) -> list[FraudReported]:
        """But for those of erased users."""
        reports = []
        for message in messages:
            try:
                report = self._codec.decode_event(FRAUD_REPORTS, message.value())
            except InvalidEventError:  # the partition's owner makes the dead letter
                continue
            assert isinstance(report, FraudReported)
            reports.append(report)
        erased = erased_among(self._store, {report.user_id for report in reports})
        return [report for report in reports if report.user_id not in erased]

    def _stop_reading(self) -> None:
        if self._reports:
            self._reports.close()
        self._reports = self._scorer = None
