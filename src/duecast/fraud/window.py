"""A user's newest payments, packed to be stored with the account."""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import mmh3
import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from duecast.core.events import EARLIEST_TIME, Transaction
from duecast.errors import DuecastError

FORMAT = 1
WINDOW_PAYMENTS = 300
DAY_MICROS = 86_400_000_000
_MICROSECOND = timedelta(microseconds=1)

# Big-endian, so that rows sort by time as bytes.
_ROW, _MARK = struct.Struct(">QIfB"), struct.Struct(">II")
_ROW_TYPE = np.dtype([("micros", ">i8"), ("id", ">u4"), ("amount", ">f4"), ("marks", "u1")])
_MARK_TYPE = np.dtype([("field", ">u4"), ("code", ">i4")])


class _Window(Struct, array_like=True, gc=False):
    format: int = FORMAT
    rows: bytes = b""  # one for each payment, oldest first
    marks: bytes = b""  # one for each attribute of each row: all, as the next model may want others


class Payments(NamedTuple):
    """Oldest first."""

    micros: NDArray[np.int64]
    amounts: NDArray[np.float32]
    codes: NDArray[np.int32]  # [payments, fields]


_decode = msgpack.Decoder(_Window).decode


def micros_of(moment: datetime) -> int:
    return (moment - EARLIEST_TIME) // _MICROSECOND


def attribute_code(field: str, value: str | None) -> int:
    """The low byte of each 32-bit slice of the 128-bit MurmurHash3, as one int32. Missing is 0."""
    if not value:
        return 0
    digest = mmh3.mmh3_x64_128_digest(f"{field}:{value}".encode())
    return int.from_bytes(digest[::4], "little", signed=True) or 1


def add_payment(window: bytes, transaction: Transaction) -> bytes:
    """The newest 300 payments, whatever their order or repetition. An empty window is `b""`."""
    held, size = _unpack(window), _ROW.size
    marks = [
        _MARK.pack(_hash(field), attribute_code(field, value) & 0xFFFFFFFF)
        for field, value in sorted((transaction.attributes or {}).items())
        if value
    ]
    micros, amount = micros_of(transaction.created_at), float(transaction.amount)
    row = _ROW.pack(micros, _hash(transaction.transaction_id), amount, len(marks))

    rows = held.rows
    starts = range(0, len(rows), size)
    at = size * bisect_left(starts, row, key=lambda start: rows[start : start + size])
    if rows[at : at + size] == row:
        return window
    marks_at = len(held.marks) - _MARK.size * sum(rows[at + size - 1 :: size])
    held.rows = b"".join((rows[:at], row, rows[at:]))
    held.marks = b"".join((held.marks[:marks_at], *marks, held.marks[marks_at:]))
    if len(starts) == WINDOW_PAYMENTS:
        held.rows, held.marks = held.rows[size:], held.marks[_MARK.size * held.rows[size - 1] :]
    return msgpack.encode(held)


def payments_in(window: bytes, fields: Sequence[str]) -> Payments:
    held = _unpack(window)
    rows, marks = np.frombuffer(held.rows, _ROW_TYPE), np.frombuffer(held.marks, _MARK_TYPE)
    owners = np.arange(len(rows)).repeat(rows["marks"])
    codes = np.zeros((len(rows), len(fields)), np.int32)
    for column, field in enumerate(fields):
        found = marks["field"] == _hash(field)
        codes[owners[found], column] = marks["code"][found]
    return Payments(rows["micros"].astype(np.int64), rows["amount"].astype(np.float32), codes)


def _hash(text: str) -> int:
    return mmh3.mmh3_32_uintdigest(text.encode())


def _unpack(window: bytes) -> _Window:
    held = _decode(window) if window else _Window()
    if held.format != FORMAT:
        raise DuecastError(f"a stored payment window has format {held.format}; upgrade duecast")
    return held
