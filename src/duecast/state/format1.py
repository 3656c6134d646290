"""Reads accounts and chunks of format 1, which duecast 0.1.0 wrote.

An account is stored in the current format at its next change. Chunks, erasure markers and the
accounts of quiet users are never written again, so this reader stays.
"""

from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Raw, Struct, msgpack

from duecast.core.archive import Chunk
from duecast.core.events import Event, RepaymentSettled, TransactionCreated
from duecast.core.forecasts import Forecast, Forecasts
from duecast.core.packed_list import PackedList
from duecast.core.record import AccountRecord
from duecast.core.units import e4_of, micros_of
from duecast.core.warnings import WarningState


class _Record(Struct, array_like=True):
    """The `Raw` fields held the fold."""

    recent: PackedList
    event_count: int
    voided: Raw
    base: Raw
    base_until: Raw
    chunk_ids: list[bytes]
    archived_marks: Raw
    day: int
    wake_day: int
    forecasts: Forecasts
    warnings: WarningState
    erased_at: datetime | None
    fraud_window: bytes
    fraud_window_count: int


_TRANSACTION_FIELDS = 7  # a repayment has six, and no tag tells them apart


def decode_record(body: bytes) -> AccountRecord:
    old = msgpack.decode(body, type=_Record)
    return AccountRecord(
        _tagged(old.recent),
        old.event_count,
        old.chunk_ids,
        old.day,
        old.wake_day,
        old.forecasts,
        old.warnings,
        _micros(old.erased_at),
        old.fraud_window,
        old.fraud_window_count,
    )


def decode_chunk(body: bytes) -> Chunk:
    events, forecasts = msgpack.decode(body, type=tuple[PackedList, dict[str, Forecast]])
    return Chunk(_tagged(events), forecasts)


def _tagged(rows: PackedList) -> PackedList:
    return PackedList.of(map(_event, msgpack.decode(rows.as_array())))


def _event(row: list[Any]) -> Event:
    if len(row) == _TRANSACTION_FIELDS:
        transaction_id, at, amount, currency, due_at, limit, attributes = row
        drawn = micros_of(at), e4_of(Decimal(amount)), currency, _micros(due_at), _e4(limit)
        return TransactionCreated(transaction_id, "", *drawn, attributes)
    repayment_id, transaction_id, at, amount, kind, reverses = row
    repaid = micros_of(at), _e4(amount), kind, reverses
    return RepaymentSettled(repayment_id, transaction_id, "", *repaid)


def _micros(at: datetime | None) -> int | None:
    return None if at is None else micros_of(at)


def _e4(amount: str | None) -> int | None:
    return None if amount is None else e4_of(Decimal(amount))
