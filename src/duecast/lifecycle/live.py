"""What the running system knows, read from Cassandra and Kafka."""

from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.errors import DuecastError
from duecast.lifecycle.outcomes import Known, gather
from duecast.schemas import OUTCOMES
from duecast.state.cassandra import CassandraStore
from duecast.streams.reader import read_records


def known_now(settings: Settings, store: CassandraStore) -> Known:
    if (zone := store.fact("zone")) not in (None, settings.zone.key):
        raise DuecastError(f"accounts are stored for zone {zone}: set DUECAST_ZONE to it")
    clock_day = min((day for (day,) in store.query("SELECT day FROM clocks")), default=0)
    outcomes = read_records(settings, OUTCOMES, drain=True)
    return gather(store, outcomes, Calendar(settings.zone), clock_day)
