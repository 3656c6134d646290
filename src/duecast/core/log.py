"""A user's events in their stored form, and a compact way to tell which ids they mention."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from zlib import crc32

import numpy as np
from msgspec import Struct, msgpack

from duecast.core.events import Event, Repayment, RepaymentKind, Transaction
from duecast.core.forecasts import Forecast
from duecast.core.rows import Rows

_decode_transaction = msgpack.Decoder(
    tuple[str, datetime, Decimal, str, datetime | None, Decimal | None, dict[str, str] | None]
).decode
_decode_repayment = msgpack.Decoder(
    tuple[str, str, datetime, Decimal | None, RepaymentKind, str | None]
).decode
_TRANSACTION_HEADER = 0x97  # MessagePack's mark for an array of seven


class Chunk(Struct, array_like=True):
    """Older events, moved out of the account. A chunk never changes."""

    events: Rows
    forecasts: dict[str, Forecast]


class Archive:
    """All of a user's chunks, decoded."""

    def __init__(self, user_id: str, chunks: Iterable[Chunk]) -> None:
        self.events: dict[tuple[int, str], Event] = {}
        self.forecasts: dict[str, Forecast] = {}
        for chunk in chunks:
            self.events |= unpack_events(user_id, chunk.events)
            self.forecasts |= chunk.forecasts


def event_row(e: Event) -> tuple[object, ...]:
    if isinstance(e, Repayment):
        return e.repayment_id, e.transaction_id, e.settled_at, e.amount, e.kind, e.reverses
    limit = e.credit_limit
    return e.transaction_id, e.created_at, e.amount, e.currency, e.due_at, limit, e.attributes


def unpack_events(user_id: str, rows: Rows) -> dict[tuple[int, str], Event]:
    """Events by identity, which is `Event.order` without the time."""
    events: dict[tuple[int, str], Event] = {}
    for row in rows.split():
        if bytes(row)[0] == _TRANSACTION_HEADER:
            drawn = _decode_transaction(row)
            events[0, drawn[0]] = Transaction(drawn[0], user_id, *drawn[1:])
        else:
            repaid = _decode_repayment(row)
            events[1, repaid[0]] = Repayment(repaid[0], repaid[1], user_id, *repaid[2:])
    return events


def mark_of(kind: int, event_id: str) -> int:
    """The checksum of an event's identity."""
    return crc32(event_id.encode(), kind)


def own_marks(event: Event) -> tuple[int, ...]:
    """Of the ids that, if seen before, mean that the past needs another look."""
    if isinstance(event, Repayment) and event.reverses:
        return mark_of(1, event.repayment_id), mark_of(1, event.reverses)
    return (mark_of(*event.order[1:]),)


def all_marks(events: Iterable[Event]) -> set[int]:
    """With the transaction that a repayment names, which may not have arrived yet."""
    return {mark for each in events for mark in (*own_marks(each), mark_of(0, each.transaction_id))}


class Marks(array):  # type: ignore[type-arg]
    """A set of checksums, in order, at four bytes each. A false match only costs a closer look."""

    __slots__ = ()

    def has(self, mark: int) -> bool:
        index = bisect_left(self, mark)
        return index < len(self) and self[index] == mark

    def add(self, mark: int) -> None:
        insort(self, mark)

    def merged(self, marks: Iterable[int]) -> "Marks":
        """Adding many one by one would move a long history's marks once for each."""
        held, new = np.frombuffer(self, np.uint32), sorted(marks)
        return Marks(
            "I", np.insert(held, held.searchsorted(np.array(new, np.uint32)), new).tobytes()
        )
