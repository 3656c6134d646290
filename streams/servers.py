"""The servers that a worker needs. All must answer before it takes any partition."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass

from duecast.config import Settings
from duecast.inference.promoted import PromotedModel
from duecast.state.cassandra import CassandraStore
from duecast.streams.fraud_model import PromotedFraudModel
from duecast.streams.kafka import Topics


@dataclass(frozen=True)
class Servers:
    topics: Topics
    partition_count: int
    store: CassandraStore
    saver: Executor
    delay_model: PromotedModel
    fraud_model: PromotedFraudModel


@contextmanager
def connect(settings: Settings) -> Iterator[Servers]:
    topics = Topics(settings)
    partition_count = topics.ensure()
    with closing(CassandraStore(settings)) as store:
        store.check_layout(partition_count)
        with (
            closing(PromotedModel(settings, store)) as delay_model,
            closing(PromotedFraudModel(settings, store)) as fraud_model,
            ThreadPoolExecutor(1) as saver,
        ):
            yield Servers(topics, partition_count, store, saver, delay_model, fraud_model)
