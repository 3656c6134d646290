"""What the fraud model sees of a payment. Training, the backtest and serving all come here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.events import Transaction
from duecast.fraud.reports import ReportIndex
from duecast.fraud.window import DAY_MICROS, attribute_code, micros_of, payments_in

MAX_FIELDS = 5  # keeps the inputs of one payment under 10 KB
EVENT_COLUMNS = ("amount", "age_days")
INPUT_NAMES = ("EVENTS__0", "CODES__1", "LENGTHS__2", "REPORTS__3")
OUTPUT_NAME = "FRAUD__0"


class FraudView(NamedTuple):
    """Row 0 of `events` and `codes` is the payment. Its history follows, newest first."""

    events: NDArray[np.float32]  # [1 + history, EVENT_COLUMNS]
    codes: NDArray[np.int32]  # [1 + history, fields]
    reports: NDArray[np.float32]  # [1 + fields, REPORT_FEATURES]


class FraudInputs(NamedTuple):
    """A batch of views, padded with zeros, in the order of `INPUT_NAMES`."""

    events: NDArray[np.float32]
    codes: NDArray[np.int32]
    lengths: NDArray[np.int32]  # [batch, 1], of the history alone
    reports: NDArray[np.float32]


def fraud_view(window: bytes, transaction: Transaction, reports: ReportIndex) -> FraudView:
    """Only strictly earlier payments and reports show. Take the view, then `add_payment`."""
    now, attributes = micros_of(transaction.created_at), transaction.attributes or {}
    held = payments_in(window, reports.fields)
    length = int(held.micros.searchsorted(now))
    events = np.empty((1 + length, len(EVENT_COLUMNS)), np.float32)
    events[0] = float(transaction.amount), 0
    events[:0:-1, 0] = held.amounts[:length]
    events[:0:-1, 1] = (now - held.micros[:length]) / DAY_MICROS
    codes = np.empty((1 + length, len(reports.fields)), np.int32)
    codes[0] = [attribute_code(field, attributes.get(field)) for field in reports.fields]
    codes[:0:-1] = held.codes[:length]
    return FraudView(events, codes, reports.features(transaction))


def stack_fraud_views(views: Sequence[FraudView]) -> FraudInputs:
    """One or more views as one batch. Padding costs time, so batch like lengths together."""
    rows = [len(view.events) for view in views]
    fields = views[0].codes.shape[1]
    events = np.zeros((len(views), max(rows), len(EVENT_COLUMNS)), np.float32)
    codes = np.zeros((len(views), max(rows), max(fields, 1)), np.int32)  # no tensor may be empty
    for index, (view, count) in enumerate(zip(views, rows, strict=True)):
        events[index, :count], codes[index, :count, :fields] = view.events, view.codes
    lengths = np.array(rows, np.int32)[:, None] - 1
    return FraudInputs(events, codes, lengths, np.array([view.reports for view in views]))
