"""A user's events in their stored form, and a compact way to tell which ids they mention."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import replace

from duecast.core.events import REPAYMENT_TAG, TRANSACTION_TAG, Event, Identity, RepaymentSettled
from duecast.core.forecasts import Forecast
from duecast.core.packed_list import PackedList

_decode_events = msgpack.Decoder(list[Event]).decode


class Chunk(Struct, array_like=True, forbid_unknown_fields=True):
    """Older events, moved out of the account. A chunk never changes."""

    events: PackedList
    forecasts: dict[str, Forecast]


class Archive:
    """All of a user's chunks, decoded."""

    def __init__(self, user_id: str, chunks: Iterable[Chunk]) -> None:
        self.events: dict[Identity, Event] = {}
        self.forecasts: dict[str, Forecast] = {}
        for chunk in chunks:
            self.events |= unpack_events(user_id, chunk.events)
            self.forecasts |= chunk.forecasts


def without_user(event: Event) -> Event:
    """As it is stored: under the user's id, which need not be said again."""
    return replace(event, user_id="")


def pack_events(events: Iterable[Event]) -> PackedList:
    return PackedList.of(map(without_user, events))


def unpack_events(user_id: str, packed: PackedList) -> dict[Identity, Event]:
    events = {}
    for event in _decode_events(packed.as_array()):
        event.user_id = user_id
        events[event.order[1:]] = event
    return events


def checksum_of(tag: int, event_id: str) -> int:
    return crc32(event_id.encode(), tag)


def own_checksums(event: Event) -> tuple[int, ...]:
    """Of the ids that, if seen before, mean that the past needs another look."""
    own = checksum_of(*event.order[1:])
    if isinstance(event, RepaymentSettled) and event.reverses:
        return own, checksum_of(REPAYMENT_TAG, event.reverses)
    return (own,)


def all_checksums(events: Iterable[Event]) -> set[int]:
    """With the transaction that a repayment names, which may not have arrived yet."""
    return {
        checksum
        for each in events
        for checksum in (*own_checksums(each), checksum_of(TRANSACTION_TAG, each.transaction_id))
    }


class IdChecksums(array):  # type: ignore[type-arg]
    """A set of checksums, in order, at four bytes each. A false match only costs a closer look."""

    __slots__ = ()

    @classmethod
    def of(cls, events: Iterable[Event]) -> IdChecksums:
        return cls("I", sorted(all_checksums(events)))

    def has(self, checksum: int) -> bool:
        index = bisect_left(self, checksum)
        return index < len(self) and self[index] == checksum

    def add(self, checksum: int) -> None:
        insort(self, checksum)

    def merged(self, checksums: Iterable[int]) -> IdChecksums:
        """Adding many one by one would move a long history's checksums once for each."""
        held, new = np.frombuffer(self, np.uint32), sorted(checksums)
        places = held.searchsorted(np.array(new, np.uint32))
        return IdChecksums("I", np.insert(held, places, new).tobytes())
