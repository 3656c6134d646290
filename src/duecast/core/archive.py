"""A user's older events, in chunks that are read only when something reaches back to them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter

from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from duecast.core.events import LATEST_US, Event
from duecast.core.forecasts import Forecast
from duecast.core.packed_list import PackedList
from duecast.errors import UnavailableError

_decode_events = msgpack.Decoder(list[Event]).decode
_time = attrgetter("at_us")


class Chunk(Struct, array_like=True, forbid_unknown_fields=True):
    """Older events, which never change; or a checkpoint, which is only a packed profile."""

    events: PackedList = field(default_factory=PackedList)
    forecasts: dict[str, Forecast] = {}
    profile: bytes = b""


class Archive:
    """Those of a user's chunks that have been needed so far, decoded."""

    def __init__(
        self, user_id: str, fetch: Callable[[Collection[bytes]], dict[bytes, Chunk]]
    ) -> None:
        """`fetch` leaves out what the store lacks."""
        self._user_id, self.fetch = user_id, fetch
        self._loaded: set[bytes] = set()
        self._events: list[Event] = []  # by time
        self.forecasts: dict[str, Forecast] = {}
        self.ends_us: dict[bytes, int] = {}  # the time of each chunk's last event

    def load(self, chunk_ids: Iterable[bytes]) -> None:
        if not (wanted := set(chunk_ids) - self._loaded):
            return
        chunks = self.fetch(wanted)
        if chunks.keys() != wanted:
            # As when the user was erased a moment ago: a fresh look will tell.
            raise UnavailableError(f"the store lacks archived events of user {self._user_id!r}")
        for chunk_id, chunk in chunks.items():
            events = unpack_events(self._user_id, chunk.events)
            self._events += events
            self.ends_us[chunk_id] = max(map(_time, events))
            self.forecasts |= chunk.forecasts
        self._loaded |= wanted
        self._events.sort(key=_time)

    def between(self, from_us: int, until_us: int = LATEST_US) -> list[Event]:
        """Of what is loaded. Both ends are included."""
        events = self._events
        start, end = (
            bisect_left(events, from_us, key=_time),
            bisect_right(events, until_us, key=_time),
        )
        return events[start:end]


def without_user(event: Event) -> Event:
    """As it is stored: under the user's id, which need not be said again."""
    return replace(event, user_id="")


def pack_events(events: Iterable[Event]) -> PackedList:
    return PackedList.of(map(without_user, events))


def unpack_events(user_id: str, packed: PackedList) -> list[Event]:
    events = _decode_events(packed.as_array())
    for event in events:
        event.user_id = user_id
    return events
