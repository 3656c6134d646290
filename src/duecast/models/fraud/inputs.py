"""What the fraud model sees of a payment. Training, the backtest and serving all come here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.events import TransactionCreated
from duecast.core.units import DAY_US, ONE_E4
from duecast.models.fraud.reports import ReportIndex
from duecast.models.fraud.window import attribute_code, payments_in

MAX_FIELDS = 5  # keeps the inputs of one payment under 10 KB
EVENT_COLUMNS = ("amount", "age_days")


class FraudRow(NamedTuple):
    """Row 0 of `events` and `codes` is the payment. Its history follows, newest first."""

    events: NDArray[np.float32]  # [1 + history, EVENT_COLUMNS]
    codes: NDArray[np.int32]  # [1 + history, fields]
    reports: NDArray[np.float32]  # [1 + fields, REPORT_FEATURES]


class FraudInputs(NamedTuple):
    """A batch of rows, padded with zeros."""

    events: NDArray[np.float32]
    codes: NDArray[np.int32]
    lengths: NDArray[np.int32]  # [batch, 1], of the history alone
    reports: NDArray[np.float32]


def fraud_row(window: bytes, transaction: TransactionCreated, reports: ReportIndex) -> FraudRow:
    """Only strictly earlier payments and reports show. Take the row, then `add_payment`."""
    now_us, attributes = transaction.at_us, transaction.attributes or {}
    held = payments_in(window, reports.fields)
    length = int(held.at_us.searchsorted(now_us))
    events = np.empty((1 + length, len(EVENT_COLUMNS)), np.float32)
    events[0] = transaction.amount_e4 / ONE_E4, 0
    events[:0:-1, 0] = held.amounts[:length]
    events[:0:-1, 1] = (now_us - held.at_us[:length]) / DAY_US
    codes = np.empty((1 + length, len(reports.fields)), np.int32)
    codes[0] = [attribute_code(field, attributes.get(field)) for field in reports.fields]
    codes[:0:-1] = held.codes[:length]
    return FraudRow(events, codes, reports.features(transaction))


def stack_fraud_rows(rows: Sequence[FraudRow]) -> FraudInputs:
    """One or more rows as one batch. Padding costs time, so batch like lengths together."""
    sizes = [len(row.events) for row in rows]
    fields = rows[0].codes.shape[1]
    events = np.zeros((len(rows), max(sizes), len(EVENT_COLUMNS)), np.float32)
    codes = np.zeros((len(rows), max(sizes), max(fields, 1)), np.int32)  # no tensor may be empty
    for index, (row, count) in enumerate(zip(rows, sizes, strict=True)):
        events[index, :count], codes[index, :count, :fields] = row.events, row.codes
    lengths = np.array(sizes, np.int32)[:, None] - 1
    return FraudInputs(events, codes, lengths, np.array([row.reports for row in rows]))
