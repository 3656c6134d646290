"""A user's events in their stored form, and a compact way to tell which ids they mention."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from zlib import crc32

from msgspec import Struct, msgpack

from duecast.core.events import Event, Repayment, RepaymentKind, Transaction

_encode = msgpack.Encoder().encode
_decode_transaction = msgpack.Decoder(
    tuple[str, datetime, Decimal, str, datetime | None, Decimal | None, dict[str, str] | None]
).decode
_decode_repayment = msgpack.Decoder(
    tuple[str, str, datetime, Decimal | None, RepaymentKind, str | None]
).decode
_TRANSACTION_HEADER = 0x97  # MessagePack's mark for an array of seven


class FraudVerdict(Struct, array_like=True, gc=False):
    score: float
    flagged: bool  # among the riskiest share of traffic
    model_version: str


class Forecast(Struct, array_like=True, gc=False):
    """The delay predicted for a transaction when it was created, kept for its outcome."""

    mean_days: float
    mean_log: float
    median_days: float
    p_late_5: float
    p_late_30: float
    model_version: str
    shadow: "Forecast | None" = None  # what a model on trial said
    fraud: FraudVerdict | None = None


class Chunk(Struct, array_like=True):
    """Older events, moved out of the account. A chunk never changes."""

    events: list[bytes]
    forecasts: dict[str, Forecast]


class Archive:
    """All of a user's chunks, decoded."""

    def __init__(self, user_id: str, chunks: Iterable[Chunk]) -> None:
        self.events: dict[tuple[int, str], Event] = {}
        self.forecasts: dict[str, Forecast] = {}
        for chunk in chunks:
            self.events |= unpack_events(user_id, chunk.events)
            self.forecasts |= chunk.forecasts


def pack_event(e: Event) -> bytes:
    if isinstance(e, Transaction):
        return _encode(
            (e.transaction_id, e.at, e.amount, e.currency, e.due_at, e.credit_limit, e.attributes)
        )
    return _encode((e.repayment_id, e.transaction_id, e.at, e.amount, e.kind, e.reverses))


def unpack_events(user_id: str, packed: Iterable[bytes]) -> dict[tuple[int, str], Event]:
    """Events by identity, which is `Event.order` without the time."""
    events: dict[tuple[int, str], Event] = {}
    for row in packed:
        if row[0] == _TRANSACTION_HEADER:
            drawn = _decode_transaction(row)
            events[0, drawn[0]] = Transaction(drawn[0], user_id, *drawn[1:])
        else:
            repaid = _decode_repayment(row)
            events[1, repaid[0]] = Repayment(repaid[0], repaid[1], user_id, *repaid[2:])
    return events


def own_marks(event: Event) -> tuple[int, ...]:
    """Checksums of the ids that, if seen before, mean that the past needs another look."""
    if isinstance(event, Transaction):
        return (crc32(event.transaction_id.encode()),)
    if event.reverses is None:
        return (crc32(event.repayment_id.encode(), 1),)
    return crc32(event.repayment_id.encode(), 1), crc32(event.reverses.encode(), 1)


def all_marks(event: Event) -> set[int]:
    """With the transaction that a repayment names, which may not have arrived yet."""
    return {*own_marks(event), crc32(event.transaction_id.encode())}


class Marks:
    """A set of id checksums at four bytes each. A false match only costs a closer look."""

    __slots__ = ("sorted",)

    def __init__(self, packed: bytes = b"") -> None:
        self.sorted = array("I", packed)

    def has_any(self, marks: Iterable[int]) -> bool:
        known = self.sorted
        for mark in marks:
            index = bisect_left(known, mark)
            if index < len(known) and known[index] == mark:
                return True
        return False

    def add(self, marks: Iterable[int]) -> None:
        for mark in marks:
            self.sorted.insert(bisect_left(self.sorted, mark), mark)
