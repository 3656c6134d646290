"""The input records as people and programs write them, with `datetime` and `Decimal`.

The `Fields` classes are what JSON decodes to. The public ones refuse bad values when made.
"""

from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from duecast.core.events import (
    MAX_AMOUNT,
    AccountAmended,
    AmendmentKind,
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
    loan_amount: Decimal | None = None
    revision: int = 0
    void: bool = False
    recorded_at: datetime | None = None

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
            None if self.loan_amount is None else _e4("loan_amount", self.loan_amount),
            self.revision,
            self.void,
            None if self.recorded_at is None else _micros("recorded_at", self.recorded_at),
        )
        event.check()
        return event


class RepaymentFields(Struct, gc=False):
    repayment_id: str
    transaction_id: str | None
    user_id: str
    settled_at: datetime
    amount: Decimal | None = None
    kind: RepaymentKind = "payment"
    reverses: str | None = None
    currency: str | None = None
    allocations: dict[str, Decimal] | None = None
    undated: bool = False
    revision: int = 0
    void: bool = False
    recorded_at: datetime | None = None

    def to_event(self) -> RepaymentSettled:
        event = RepaymentSettled(
            self.repayment_id,
            self.transaction_id or "",
            self.user_id,
            _micros("settled_at", self.settled_at),
            None if self.amount is None else _e4("amount", self.amount),
            self.kind,
            self.reverses,
            self.currency,
            {key: _e4("an allocation", part) for key, part in self.allocations.items()}
            if self.allocations
            else None,
            self.undated,
            self.revision,
            self.void,
            None if self.recorded_at is None else _micros("recorded_at", self.recorded_at),
        )
        event.check()
        return event


class RepaymentObject(RepaymentFields, kw_only=True):
    """As it is decoded, where it may leave out the debt."""

    transaction_id: str | None = None


class AmendmentFields(Struct, gc=False):
    amendment_id: str
    user_id: str
    effective_at: datetime
    kind: AmendmentKind
    transaction_id: str | None = None
    due_at: datetime | None = None
    amount: Decimal | None = None
    currency: str | None = None
    revision: int = 0
    void: bool = False
    recorded_at: datetime | None = None

    def to_event(self) -> AccountAmended:
        event = AccountAmended(
            self.amendment_id,
            self.user_id,
            _micros("effective_at", self.effective_at),
            self.kind,
            self.transaction_id,
            None if self.due_at is None else _micros("due_at", self.due_at),
            None if self.amount is None else _e4("amount", self.amount),
            self.currency,
            self.revision,
            self.void,
            None if self.recorded_at is None else _micros("recorded_at", self.recorded_at),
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
    currency: str | None = None

    def to_event(self) -> FraudReported:
        event = FraudReported(
            self.transaction_id,
            self.user_id,
            _micros("reported_at", self.reported_at),
            self.kind,
            self.attributes,
            None if self.amount is None else _e4("amount", self.amount),
            self.currency,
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
        self.loan_amount = decimal_or_none(event.loan_amount_e4)

    @property
    def at(self) -> datetime:
        return self.created_at


class Repayment(RepaymentFields):
    """Something that reduces a debt, or the reversal of one.

    With no `amount` it is in full, and with no `transaction_id` it is on account.
    """

    def __post_init__(self) -> None:
        event = self.to_event()
        self.transaction_id, self.currency = event.transaction_id, event.currency
        self.settled_at = self.settled_at.astimezone(UTC)
        self.amount, self.allocations = decimal_or_none(event.amount_e4), _decimals(event)

    @property
    def at(self) -> datetime:
        return self.settled_at


class Amendment(AmendmentFields):
    """A later due date, the start or end of a dispute, or a new limit."""

    def __post_init__(self) -> None:
        event = self.to_event()
        self.effective_at = self.effective_at.astimezone(UTC)
        self.amount, self.currency = decimal_or_none(event.amount_e4), event.currency

    @property
    def at(self) -> datetime:
        return self.effective_at


class FraudReport(FraudReportFields):
    """A confirmed fraud or chargeback. `attributes` and `amount` are those of the transaction."""

    def __post_init__(self) -> None:
        event = self.to_event()
        self.reported_at = self.reported_at.astimezone(UTC)
        self.attributes, self.amount = event.attributes, decimal_or_none(event.amount_e4)

    @property
    def at(self) -> datetime:
        return self.reported_at


class ExportPublished(Struct):
    user_id: str
    exported_at: datetime
    omitted: dict[str, datetime]
    format: int = 1


Record = Transaction | Repayment | Amendment | FraudReport


def record_of(event: Input) -> Record:
    at, amount = time_of(event.at_us), decimal_or_none(event.amount_e4)
    if isinstance(event, FraudReported):
        ids = event.transaction_id, event.user_id
        return FraudReport(*ids, at, event.kind, event.attributes, amount, event.currency)
    version = event.revision, event.void, time_or_none(event.recorded_at_us)
    if isinstance(event, RepaymentSettled):
        paid = event.repayment_id, event.transaction_id, event.user_id, at, amount, event.kind
        how = event.reverses, event.currency, _decimals(event), event.undated
        return Repayment(*paid, *how, *version)
    due_at = time_or_none(event.due_at_us)
    if isinstance(event, AccountAmended):
        what = event.kind, event.transaction_id, due_at, amount, event.currency
        return Amendment(event.amendment_id, event.user_id, at, *what, *version)
    drawn = event.transaction_id, event.user_id, at, decimal_of(event.amount_e4), event.currency
    limit, loan = decimal_or_none(event.credit_limit_e4), decimal_or_none(event.loan_amount_e4)
    return Transaction(*drawn, due_at, limit, event.attributes, loan, *version)


def _decimals(repayment: RepaymentSettled) -> dict[str, Decimal] | None:
    parts_e4 = repayment.allocations_e4
    return {key: decimal_of(e4) for key, e4 in parts_e4.items()} if parts_e4 else None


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
