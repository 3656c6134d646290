"""A desk on an embedded store, or on the real servers."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.decisions.desk import Desk
from duecast.errors import UnavailableError
from duecast.queries.service import Queries
from duecast.schemas import DECISIONS
from duecast.schemas.codec import Codec
from duecast.state.cassandra import CassandraStore
from duecast.state.decisions import Decision
from duecast.streams.freshness import Freshness
from duecast.streams.kafka import TIMEOUTS_PER_ELECTION
from duecast.streams.publisher import KafkaPublisher


@contextmanager
def open_desk(settings: Settings, queries: Queries) -> Iterator[Desk]:
    if not isinstance(queries.store, CassandraStore):
        yield Desk(queries, None)
        return
    with closing(Freshness(settings, queries.store)) as freshness:
        yield Desk(queries, _KafkaStream(settings, freshness))


class _KafkaStream:
    def __init__(self, settings: Settings, freshness: Freshness) -> None:
        self._freshness, self._calendar = freshness, Calendar(settings.zone)
        seconds = settings.timeout_seconds / TIMEOUTS_PER_ELECTION  # somebody is waiting
        self._settings = settings.model_copy(update={"timeout_seconds": seconds})
        self._publisher: KafkaPublisher | None = None

    def is_stale(self, user_id: str, as_of_day: int, max_lag_seconds: int) -> bool:
        """The daily clock may stand at yesterday, as it does just after midnight."""
        lag_seconds = self._freshness.lag_seconds(user_id)
        return (
            lag_seconds > max_lag_seconds or as_of_day < self._calendar.day(datetime.now(UTC)) - 1
        )

    def publish(self, decisions: Sequence[Decision]) -> None:
        self._publisher = self._publisher or KafkaPublisher(self._settings, Codec(self._settings))
        try:
            self._publisher.publish(DECISIONS, decisions)
            self._publisher.confirm()
        except UnavailableError:
            self._publisher.abandon()
            self._publisher = None
            raise
