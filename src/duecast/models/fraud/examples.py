"""Replays a table of payments through the serving code, to get the rows that it would give."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from duecast.core.events import FraudReported, TransactionCreated
from duecast.core.units import MICROSECOND, micros_of
from duecast.errors import DuecastError
from duecast.ledger.events import transactions_in
from duecast.ledger.table import SCHEMA
from duecast.models.fraud.inputs import MAX_FIELDS, FraudRow, fraud_row
from duecast.models.fraud.reports import ReportIndex
from duecast.models.fraud.window import add_payment

Mask = NDArray[np.bool_]

VALIDATION_SHARE = 0.2
MIN_FRAUDS = 10
CATEGORY_VALUES, CATEGORY_ROWS = 256, 100


@dataclass(frozen=True)
class Examples:
    model_rows: list[FraudRow]
    is_fraud: Mask
    weights: NDArray[np.float64]  # how many payments each stands for

    def where(self, mask: Mask) -> Examples:
        return Examples(
            list(compress(self.model_rows, mask)), self.is_fraud[mask], self.weights[mask]
        )


@dataclass(frozen=True)
class Labelled:
    fields: tuple[str, ...]
    is_category: list[bool]  # few values, each often seen: the head may learn them by name
    payments: int  # before sampling
    training: Examples
    validation: Examples  # the newest payments
    currency: str


def attribute_names(payments: pl.DataFrame) -> list[str]:
    return [name for name in payments.columns if name not in SCHEMA and name != "is_fraud"]


def choose_fields(payments: pl.DataFrame, named: Sequence[str] = ()) -> tuple[str, ...]:
    """The attributes that the model will read: those named, or else all."""
    present = attribute_names(payments)
    if unknown := [name for name in named if name not in present]:
        raise DuecastError(f"there is no attribute {unknown[0]!r}; the payments have {present}")
    fields = tuple(sorted(set(named or present)))
    if len(fields) > MAX_FIELDS:
        raise DuecastError(
            f"a fraud model reads at most {MAX_FIELDS} attributes: "
            f"name them with --attribute, out of {', '.join(fields)}"
        )
    return fields


def before(payments: pl.DataFrame, moment: datetime | None) -> pl.DataFrame:
    if moment is None:
        return payments
    return payments.filter(pl.col("created_at").dt.epoch("us") < micros_of(moment))


def transactions_of(payments: pl.DataFrame, fields: Sequence[str]) -> Iterator[TransactionCreated]:
    """In the table's order, each with the named attributes."""
    columns = payments.select("user_id", *fields).iter_rows()
    for transaction, (_, *values) in zip(transactions_in(payments), columns, strict=True):
        pairs = zip(fields, values, strict=True)
        transaction.attributes = {name: value for name, value in pairs if value} or None
        yield transaction


def report_of(transaction: TransactionCreated, label_delay: timedelta) -> FraudReported:
    return FraudReported(
        transaction.transaction_id,
        transaction.user_id,
        transaction.at_us + label_delay // MICROSECOND,
        attributes=transaction.attributes,
        amount_e4=transaction.amount_e4,
    )


def replay(
    payments: pl.DataFrame, fields: Sequence[str], wanted: Mask, label_delay: timedelta | None
) -> Iterator[FraudRow]:
    """The rows of the `wanted` rows. With no `label_delay`, no fraud is ever reported."""
    windows: dict[str, bytes] = {}
    index, unreported = ReportIndex(fields), deque[FraudReported]()
    labels = [False] * len(payments) if label_delay is None else payments["is_fraud"].to_list()
    rows = zip(transactions_of(payments, fields), wanted.tolist(), labels, strict=True)
    for transaction, is_wanted, is_fraud in rows:
        while unreported and unreported[0].at_us < transaction.at_us:
            index.expire(transaction.at_us)
            index.add(unreported.popleft())
        window = windows.get(transaction.user_id, b"")
        if is_wanted:
            yield fraud_row(window, transaction, index)
        windows[transaction.user_id] = add_payment(window, transaction)
        if is_fraud and label_delay is not None:
            unreported.append(report_of(transaction, label_delay))


def labelled_examples(
    payments: pl.DataFrame,
    fields: tuple[str, ...],
    until: datetime | None,
    label_delay: timedelta,
    max_examples: int,
    seed: int,
) -> Labelled:
    """Payments old enough for a fraud to have been reported before `until`, or the table's end."""
    end = until or payments["created_at"][-1]
    known = before(payments, end - label_delay)
    is_fraud = known["is_fraud"].to_numpy()
    _refuse_given_away(known, fields)
    # The newest fifth of the frauds, so that both sides have some however they are bunched.
    frauds = np.flatnonzero(is_fraud)
    if len(frauds) < MIN_FRAUDS:
        raise DuecastError(
            f"only {len(frauds)} frauds had been reported by {end:%Y-%m-%d}, and training needs "
            f"{MIN_FRAUDS}: give more payments, a later date or a shorter label delay"
        )
    is_held = np.arange(len(known)) > frauds[-round(len(frauds) * VALIDATION_SHARE) - 1]
    if is_fraud[is_held].all() or is_fraud[~is_held].all():
        raise DuecastError("training needs honest payments too, among both the old and the new")

    chance = np.where(is_fraud, len(frauds), len(known) - len(frauds))
    chance = np.minimum(max_examples / chance, 1)
    kept = np.random.default_rng(seed).random(len(known)) < chance
    model_rows = list(replay(known, fields, kept, label_delay))
    examples = Examples(model_rows, is_fraud[kept], 1 / chance[kept])
    most_values = min(CATEGORY_VALUES, len(known) // CATEGORY_ROWS)
    is_category = [known[field].n_unique() <= most_values for field in fields]
    held = is_held[kept]
    return Labelled(
        fields,
        is_category,
        len(known),
        examples.where(~held),
        examples.where(held),
        known["currency"][0],
    )


def _refuse_given_away(known: pl.DataFrame, fields: Sequence[str]) -> None:
    """A column such as the chargeback's date or reason is not there when a payment is scored."""
    for field in fields:
        frauds, honest = (known[field].filter(known["is_fraud"] == kind) for kind in (True, False))
        usual = honest.unique()
        if len(frauds) and len(usual) == 1 and frauds.ne_missing(usual[0]).all():
            raise DuecastError(
                f"the column {field!r} gives the label away, so it cannot have been known at the "
                "time of payment: remove it, or name the other columns with --attribute"
            )
