"""Which ids a user's events mention, as checksums. A false match only costs a closer look."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from msgspec import Struct

from duecast.core.events import REPAYMENT_TAG, TRANSACTION_TAG, Event, Identity, RepaymentSettled
from duecast.core.units import DAY_US


def checksum_of(tag: int, event_id: str) -> int:
    return crc32(event_id.encode(), tag)


def mentioned_by(event: Event) -> list[Identity]:
    """Its own id, and those that it names, which may not have arrived yet."""
    if type(event) is RepaymentSettled and event.reverses:
        return [event.identity, (REPAYMENT_TAG, event.reverses)]
    return [event.identity, *[(TRANSACTION_TAG, key) for key in event.named]]


class RecentIds(array):  # type: ignore[type-arg]
    """A set of checksums, in order."""

    __slots__ = ()

    @classmethod
    def of(cls, events: Iterable[Event]) -> RecentIds:
        return cls("I", sorted({checksum_of(*i) for event in events for i in mentioned_by(event)}))

    def has(self, checksum: int) -> bool:
        index = bisect_left(self, checksum)
        return index < len(self) and self[index] == checksum

    def add(self, checksum: int) -> None:
        insort(self, checksum)


class ArchivedIds(Struct, array_like=True, frozen=True, gc=False):
    """Checksums in order, each with the first day in UTC of an event that mentions it."""

    checksums: bytes = b""
    days: bytes = b""

    def first_mention_us(self, checksum: int) -> int | None:
        """No event before this time mentions it."""
        checksums = memoryview(self.checksums).cast("I")
        index = bisect_left(checksums, checksum)
        if index < len(checksums) and checksums[index] == checksum:
            return memoryview(self.days).cast("H")[index] * DAY_US
        return None

    def merged(self, events: Iterable[Event]) -> ArchivedIds:
        """Adding one by one would move a long history's checksums once for each."""
        first_days: dict[int, int] = {}
        for event in events:
            for identity in mentioned_by(event):
                checksum, day = checksum_of(*identity), event.at_us // DAY_US
                first_days[checksum] = min(day, first_days.get(checksum, day))
        # Of equal checksums the first is found, so one goes in only if its day is earlier.
        new = sorted(
            (checksum, day)
            for checksum, day in first_days.items()
            if (known_us := self.first_mention_us(checksum)) is None or day * DAY_US < known_us
        )
        checksums, days = np.array(new, np.uint32).reshape(-1, 2).T
        held = np.frombuffer(self.checksums, np.uint32)
        places = held.searchsorted(checksums)
        return ArchivedIds(
            np.insert(held, places, checksums).tobytes(),
            np.insert(np.frombuffer(self.days, np.uint16), places, days).tobytes(),
        )
