"""What the running system knows, read from Cassandra and Kafka."""

from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.lifecycle.outcomes import KnownOutcomes, gather
from duecast.schemas import OUTCOMES
from duecast.state.cassandra import CassandraStore
from duecast.streams.reader import read_records


def known_now(settings: Settings, store: CassandraStore) -> KnownOutcomes:
    store.check_zone()
    clock_day = store.slowest_day()
    outcomes = read_records(settings, OUTCOMES, drain=True)
    return gather(store, outcomes, Calendar(settings.zone), clock_day)
