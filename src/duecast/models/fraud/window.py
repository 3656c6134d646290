"""A user's newest payments, packed to be stored with the account."""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import mmh3
import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from duecast.core.events import EARLIEST_US, TransactionCreated
from duecast.core.units import ONE_E4
from duecast.errors import DuecastError

FORMAT = 1
WINDOW_PAYMENTS = 300

# Big-endian, so that rows sort by time as bytes.
_ROW, _ATTRIBUTE = struct.Struct(">QIfB"), struct.Struct(">II")
_ROW_TYPE = np.dtype(
    [("since_1980_us", ">i8"), ("id", ">u4"), ("amount", ">f4"), ("attributes", "u1")]
)
_ATTRIBUTE_TYPE = np.dtype([("field", ">u4"), ("code", ">i4")])


class _Window(Struct, array_like=True, gc=False):
    format: int = FORMAT
    rows: bytes = b""  # one for each payment, oldest first
    attributes: bytes = (
        b""  # one for each attribute of each row: all, as the next model may want others
    )


class Payments(NamedTuple):
    """Oldest first."""

    at_us: NDArray[np.int64]
    amounts: NDArray[np.float32]
    codes: NDArray[np.int32]  # [payments, fields]


_decode = msgpack.Decoder(_Window).decode


def attribute_code(field: str, value: str | None) -> int:
    """The low byte of each 32-bit slice of the 128-bit MurmurHash3, as one int32. Missing is 0."""
    if not value:
        return 0
    digest = mmh3.mmh3_x64_128_digest(f"{field}:{value}".encode())
    return int.from_bytes(digest[::4], "little", signed=True) or 1


def add_payment(window: bytes, transaction: TransactionCreated) -> bytes:
    """The newest 300 payments, whatever their order or repetition. An empty window is `b""`."""
    held, size = _unpack(window), _ROW.size
    attributes = [
        _ATTRIBUTE.pack(_hash(field), attribute_code(field, value) & 0xFFFFFFFF)
        for field, value in sorted((transaction.attributes or {}).items())
        if value
    ]
    since_1980_us, amount = transaction.at_us - EARLIEST_US, transaction.amount_e4 / ONE_E4
    row = _ROW.pack(since_1980_us, _hash(transaction.transaction_id), amount, len(attributes))

    rows = held.rows
    starts = range(0, len(rows), size)
    at = size * bisect_left(starts, row, key=lambda start: rows[start : start + size])
    if rows[at : at + size] == row:
        return window
    attributes_at = len(held.attributes) - _ATTRIBUTE.size * sum(rows[at + size - 1 :: size])
    held.rows = b"".join((rows[:at], row, rows[at:]))
    held.attributes = b"".join(
        (held.attributes[:attributes_at], *attributes, held.attributes[attributes_at:])
    )
    if len(starts) == WINDOW_PAYMENTS:
        held.rows, held.attributes = (
            held.rows[size:],
            held.attributes[_ATTRIBUTE.size * held.rows[size - 1] :],
        )
    return msgpack.encode(held)


def payments_in(window: bytes, fields: Sequence[str]) -> Payments:
    held = _unpack(window)
    rows, attributes = (
        np.frombuffer(held.rows, _ROW_TYPE),
        np.frombuffer(held.attributes, _ATTRIBUTE_TYPE),
    )
    owners = np.arange(len(rows)).repeat(rows["attributes"])
    codes = np.zeros((len(rows), len(fields)), np.int32)
    for column, field in enumerate(fields):
        found = attributes["field"] == _hash(field)
        codes[owners[found], column] = attributes["code"][found]
    at_us = rows["since_1980_us"].astype(np.int64) + EARLIEST_US
    return Payments(at_us, rows["amount"].astype(np.float32), codes)


def _hash(text: str) -> int:
    return mmh3.mmh3_32_uintdigest(text.encode())


def _unpack(window: bytes) -> _Window:
    held = _decode(window) if window else _Window()
    if held.format != FORMAT:
        raise DuecastError(f"a stored payment window has format {held.format}; upgrade duecast")
    return held
