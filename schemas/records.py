"""The input records as people and programs write them, with `datetime` and `Decimal`.

The `Fields` classes are what JSON decodes to. The public ones refuse bad values when made.
"""

from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from duecast.core.events import (
    MAX_AMOUNT,
    FraudKind,
    FraudReported,
    Input,
    RepaymentKind,
    RepaymentSettled,
    TransactionCreated,
    too_large,
)
from duecast.core.units import decimal_of, decimal_or_none, e4_of, micros_of, time_of, time_or_none
from duecast.errors import InvalidEventError


class TransactionFields(Struct, gc=False):
    transaction_id: str
    user_id: str
    created_at: datetime
    amount: Decimal
    currency: str
    due_at: datetime | None = None
    credit_limit: Decimal | None = None
    attributes: dict[str, str] | None = None

    def to_event(self) -> TransactionCreated:
        event = TransactionCreated(
            self.transaction_id,
            self.user_id,
            _micros("created_at", self.created_at),
            _e4("amount", self.amount),
            self.currency,
            None if self.due_at is None else _micros("due_at", self.due_at),
            None if self.credit_limit is None else _e4("credit_limit", self.credit_limit),
            self.attributes,
        )
        event.check()
        return event


class RepaymentFields(Struct, gc=False):
    repayment_id: str
    transaction_id: str
    user_id: str
    settled_at: datetime
    amount: Decimal | None = None
    kind: RepaymentKind = "payment"
    reverses: str | None = None

    def to_event(self) -> RepaymentSettled:
        event = RepaymentSettled(
            self.repayment_id,
            self.transaction_id,
            self.user_id,
            _micros("settled_at", self.settled_at),
            None if self.amount is None else _e4("amount", self.amount),
            self.kind,
            self.reverses,
        )
        event.check()
        return event


class FraudReportFields(Struct, gc=False):
    transaction_id: str
    user_id: str
    reported_at: datetime
    kind: FraudKind = "fraud"
    attributes: dict[str, str] | None = None
    amount: Decimal | None = None

    def to_event(self) -> FraudReported:
        event = FraudReported(
            self.transaction_id,
            self.user_id,
            _micros("reported_at", self.reported_at),
            self.kind,
            self.attributes,
            None if self.amount is None else _e4("amount", self.amount),
        )
        event.check()
        return event


class Transaction(TransactionFields):
    """Credit drawn by a user. With no `due_at` it is due at once."""

    def __post_init__(self) -> None:
        event = self.to_event()
        self.created_at = self.created_at.astimezone(UTC)
        self.due_at = self.due_at and self.due_at.astimezone(UTC)
        self.amount = decimal_of(event.amount_e4)
        self.credit_limit = decimal_or_none(event.credit_limit_e4)
        self.currency, self.attributes = event.currency, event.attributes

    @property
    def at(self) -> datetime:
        return self.created_at


class Repayment(RepaymentFields):
    """Something that reduces a debt (`amount=None`: in full), or the reversal of one."""

    def __post_init__(self) -> None:
        self.amount = decimal_or_none(self.to_event().amount_e4)
        self.settled_at = self.settled_at.astimezone(UTC)

    @property
    def at(self) -> datetime:
        return self.settled_at


class FraudReport(FraudReportFields):
    """A confirmed fraud or chargeback. `attributes` and `amount` are those of the transaction."""

    def __post_init__(self) -> None:
        event = self.to_event()
        self.reported_at = self.reported_at.astimezone(UTC)
        self.attributes, self.amount = event.attributes, decimal_or_none(event.amount_e4)

    @property
    def at(self) -> datetime:
        return self.reported_at


def record_of(event: Input) -> Transaction | Repayment | FraudReport:
    at, amount = time_of(event.at_us), decimal_or_none(event.amount_e4)
    ids = event.transaction_id, event.user_id
    if isinstance(event, RepaymentSettled):
        return Repayment(event.repayment_id, *ids, at, amount, event.kind, event.reverses)
    if isinstance(event, FraudReported):
        return FraudReport(*ids, at, event.kind, event.attributes, amount)
    due_at, limit = time_or_none(event.due_at_us), decimal_or_none(event.credit_limit_e4)
    amount = decimal_of(event.amount_e4)
    return Transaction(*ids, at, amount, event.currency, due_at, limit, event.attributes)


def _micros(field: str, value: datetime) -> int:
    if value.tzinfo is None:
        raise InvalidEventError(f"{field} has no time zone")
    return micros_of(value)


def _e4(field: str, value: Decimal) -> int:
    if not isinstance(value, Decimal):
        raise InvalidEventError(f"{field} must be a Decimal")
    if not (value.is_finite() and value.copy_abs() < MAX_AMOUNT):
        raise too_large(field)
    return e4_of(value)
