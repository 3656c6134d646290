"""The servers that a worker needs. All must answer before it takes any partition."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass

import structlog

from duecast.config import Settings
from duecast.errors import UnavailableError
from duecast.inference.promoted import PromotedModel
from duecast.state.cassandra import CassandraStore
from duecast.streams.binding import Binder
from duecast.streams.fraud_model import PromotedFraudModel
from duecast.streams.kafka import Topics

log = structlog.get_logger()


@dataclass(frozen=True)
class Servers:
    topics: Topics
    partition_count: int
    store: CassandraStore
    saver: Executor
    asker: Executor  # of Kafka, which can take seconds to answer while a broker is down
    binder: Binder
    delay_model: PromotedModel
    fraud_model: PromotedFraudModel


@contextmanager
def connect(settings: Settings) -> Iterator[Servers]:
    topics = Topics(settings)
    partition_count = topics.ensure()
    with closing(CassandraStore(settings)) as store:
        binder = Binder(settings, topics, store)
        binder.check()
        store.check_layout(partition_count)
        try:
            topics.compact_scores()
        except UnavailableError as error:  # as where only an administrator may change topics
            log.warning("score-updated may not be compacted", reason=str(error))
        with (
            closing(PromotedModel(settings, store)) as delay_model,
            closing(PromotedFraudModel(settings, store)) as fraud_model,
            ThreadPoolExecutor(1) as saver,
            _abandoning(ThreadPoolExecutor(2)) as asker,
        ):
            yield Servers(
                topics, partition_count, store, saver, asker, binder, delay_model, fraud_model
            )


@contextmanager
def _abandoning(executor: Executor) -> Iterator[Executor]:
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
