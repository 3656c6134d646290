"""The input events as the engine holds and stores them, and the rules that make one valid.

Whatever takes an event from outside calls `check`, once. Fields stand in their schema's order.
A stored event is its tag and its fields, so a new field goes last and has a default.
"""

from datetime import UTC, datetime
from typing import ClassVar, Literal, get_args

from msgspec import Struct

from duecast.core.calendar import date_of
from duecast.core.units import DAY_US, ONE_E4, decimal_of, micros_of
from duecast.errors import InvalidEventError

EARLIEST_TIME = datetime(1980, 1, 1, tzinfo=UTC)  # also catches seconds sent as microseconds
LATEST_TIME = datetime(2100, 1, 1, tzinfo=UTC)
EARLIEST_US, LATEST_US = micros_of(EARLIEST_TIME), micros_of(LATEST_TIME)
_FIRST_DATE, _LAST_DATE = datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
FUTURE_TOLERANCE_US = DAY_US  # how far a producer's clock or zone may be off
MAX_AMOUNT = 10**15
MAX_AMOUNT_E4 = MAX_AMOUNT * ONE_E4
MAX_ID_LENGTH = 256
MAX_REVISION = 2**63 - 1
MAX_ALLOCATIONS = 1000
MAX_ATTRIBUTES = 64
MAX_ATTRIBUTE_LENGTH = 256
NO_CURRENCY = "XXX"  # ISO 4217's code for "none given"

RepaymentKind = Literal["payment", "credit_note", "write_off", "reversal"]
REPAYMENT_KINDS = get_args(RepaymentKind)
AmendmentKind = Literal[
    "extension", "dispute", "dispute_ended", "dispute_lost", "limit", "limit_restated"
]
AMENDMENT_KINDS = get_args(AmendmentKind)
LIMIT_KINDS = ("limit", "limit_restated")
FraudKind = Literal["fraud", "chargeback"]

TRANSACTION_TAG, REPAYMENT_TAG, AMENDMENT_TAG = 0, 1, 2
Identity = tuple[int, str]  # the tag and the event's own id, which all its revisions share
# The one order in which events are folded. Within a moment: transactions by due date, so that a
# credit balance pays the earliest, then amendments, then repayments; and last by id.
Order = tuple[int, int, str]
BEFORE_ALL: Order = (0, 0, "")


class _Stored(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    pass


class TransactionCreated(_Stored, tag=TRANSACTION_TAG):
    id_field: ClassVar[str] = "transaction_id"

    transaction_id: str
    user_id: str
    at_us: int
    amount_e4: int
    currency: str
    due_at_us: int | None = None  # None: at once
    credit_limit_e4: int | None = None
    attributes: dict[str, str] | None = None
    loan_amount_e4: int | None = None  # of the loan of which it is an instalment
    revision: int = 0
    void: bool = False
    recorded_at_us: int | None = None

    @property
    def order(self) -> Order:
        return self.at_us, (self.due_at_us or 0) - LATEST_US, self.transaction_id

    @property
    def identity(self) -> Identity:
        return TRANSACTION_TAG, self.transaction_id

    @property
    def named(self) -> tuple[str, ...]:
        """The debts that it is about."""
        return (self.transaction_id,)

    def check(self) -> None:
        """Also gives the currency and empty attributes one spelling."""
        _check_id("user_id", self.user_id)
        _check_id("transaction_id", self.transaction_id)
        _check_time("created_at", self.at_us)
        _check_money("amount", self.amount_e4)
        self.currency = _checked_currency(self.currency)
        if self.due_at_us is not None:
            _check_time("due_at", self.due_at_us)
            # A due date often has no time of day, so it may precede creation by hours.
            if self.at_us - self.due_at_us >= 2 * DAY_US:
                raise InvalidEventError("due_at is before created_at")
        if self.credit_limit_e4:
            _check_money("credit_limit", self.credit_limit_e4)
        self.attributes = _checked_attributes(self.attributes) if self.attributes else None
        if self.loan_amount_e4 is not None:
            _check_money("loan_amount", self.loan_amount_e4)
            if self.loan_amount_e4 < self.amount_e4:
                raise InvalidEventError("loan_amount is less than the instalment's amount")
        if self.revision or self.recorded_at_us is not None:
            _check_version(self)


class RepaymentSettled(_Stored, tag=REPAYMENT_TAG):
    id_field: ClassVar[str] = "repayment_id"

    repayment_id: str
    transaction_id: str  # empty: on account
    user_id: str
    at_us: int
    amount_e4: int | None = None  # None: in full
    kind: RepaymentKind = "payment"
    reverses: str | None = None
    currency: str | None = None  # None: the debt's, or else the account's
    allocations_e4: dict[str, int] | None = None  # by transaction id
    undated: bool = False  # it happened at some time after `at_us`
    revision: int = 0
    void: bool = False
    recorded_at_us: int | None = None

    @property
    def order(self) -> Order:
        return self.at_us, 1, self.repayment_id

    @property
    def identity(self) -> Identity:
        return REPAYMENT_TAG, self.repayment_id

    @property
    def named(self) -> tuple[str, ...]:
        if self.reverses:
            return ()
        return (self.transaction_id,) if self.transaction_id else tuple(self.allocations_e4 or ())

    def check(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("repayment_id", self.repayment_id)
        _check_time("settled_at", self.at_us)
        if self.amount_e4 is not None:
            _check_money("amount", self.amount_e4)
        if self.transaction_id:
            _check_id("transaction_id", self.transaction_id)
        elif self.amount_e4 is None and self.kind != "reversal" and not self.void:
            raise InvalidEventError("a repayment needs a transaction_id, an amount or both")
        if self.kind == "reversal":
            _check_id("reverses", self.reverses or "")
            if self.reverses == self.repayment_id:
                raise InvalidEventError("a reversal needs a repayment_id of its own")
        elif self.kind not in REPAYMENT_KINDS:
            raise InvalidEventError(f"kind must be one of {', '.join(REPAYMENT_KINDS)}")
        elif self.reverses is not None:
            raise InvalidEventError("only a reversal may set reverses")
        if self.currency is not None:
            self.currency = _checked_currency(self.currency)
        if self.allocations_e4 is not None:
            self._check_allocations(self.allocations_e4)
        if self.revision or self.recorded_at_us is not None:
            _check_version(self)

    def _check_allocations(self, allocations_e4: dict[str, int]) -> None:
        self.allocations_e4 = allocations_e4 or None
        if allocations_e4 and (self.transaction_id or self.reverses):
            raise InvalidEventError("allocations go with neither transaction_id nor reverses")
        if len(allocations_e4) > MAX_ALLOCATIONS:
            raise InvalidEventError(f"more than {MAX_ALLOCATIONS:,} allocations")
        for transaction_id, amount_e4 in allocations_e4.items():
            _check_id("an allocation's transaction_id", transaction_id)
            _check_money("an allocation of", amount_e4)
        if sum(allocations_e4.values()) > (self.amount_e4 or 0):
            raise InvalidEventError("the allocations are more than the amount")


class AccountAmended(_Stored, tag=AMENDMENT_TAG):
    """A change of terms, in which no money moves."""

    id_field: ClassVar[str] = "amendment_id"

    amendment_id: str
    user_id: str
    at_us: int
    kind: AmendmentKind
    transaction_id: str | None = None
    due_at_us: int | None = None
    amount_e4: int | None = None  # what is disputed (None: all), or the limit (None: no limit)
    currency: str | None = None
    revision: int = 0
    void: bool = False
    recorded_at_us: int | None = None

    @property
    def order(self) -> Order:
        return self.at_us, 0, self.amendment_id

    @property
    def identity(self) -> Identity:
        return AMENDMENT_TAG, self.amendment_id

    @property
    def named(self) -> tuple[str, ...]:
        return (self.transaction_id,) if self.transaction_id else ()

    def check(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("amendment_id", self.amendment_id)
        _check_time("effective_at", self.at_us)
        if self.kind not in AMENDMENT_KINDS:
            raise InvalidEventError(f"kind must be one of {', '.join(AMENDMENT_KINDS)}")
        is_limit = self.kind in LIMIT_KINDS
        if not is_limit:
            _check_id("transaction_id", self.transaction_id or "")
        elif self.transaction_id is not None:
            raise InvalidEventError("a limit is the user's, and names no transaction_id")
        if is_limit or self.currency is not None:
            self.currency = _checked_currency(self.currency or "")
        if (self.due_at_us is None) == (self.kind == "extension"):
            raise InvalidEventError("an extension needs due_at, and no other kind takes it")
        if self.due_at_us is not None:
            _check_time("due_at", self.due_at_us)
        if self.amount_e4 is not None and not (is_limit and self.amount_e4 == 0):
            if not (is_limit or self.kind == "dispute"):
                raise InvalidEventError("only a dispute or a limit takes an amount")
            _check_money("amount", self.amount_e4)
        _check_version(self)


class FraudReported(Struct, gc=False):
    """It changes no account. `attributes` and `amount_e4` are those of the transaction."""

    transaction_id: str
    user_id: str
    at_us: int
    kind: FraudKind = "fraud"
    attributes: dict[str, str] | None = None
    amount_e4: int | None = None
    currency: str | None = None

    def check(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("transaction_id", self.transaction_id)
        _check_time("reported_at", self.at_us)
        if self.currency is not None:
            self.currency = _checked_currency(self.currency)
        if self.kind not in get_args(FraudKind):
            raise InvalidEventError(f"kind must be one of {', '.join(get_args(FraudKind))}")
        self.attributes = _checked_attributes(self.attributes) if self.attributes else None
        if self.amount_e4 is not None:
            _check_money("amount", self.amount_e4)


Event = TransactionCreated | RepaymentSettled | AccountAmended  # what an account is made of
Input = Event | FraudReported


def known_us(event: Event) -> int:
    """When the lender knew of it."""
    recorded_at_us = event.recorded_at_us
    return recorded_at_us if recorded_at_us and recorded_at_us > event.at_us else event.at_us


def too_large(field: str) -> InvalidEventError:
    return InvalidEventError(f"{field} must be a number below {MAX_AMOUNT:,}")


def _check_version(event: Event) -> None:
    if not 0 <= event.revision <= MAX_REVISION:
        raise InvalidEventError(f"revision must be from 0 to {MAX_REVISION}")
    if event.recorded_at_us is not None:
        _check_time("recorded_at", event.recorded_at_us)


def _checked_currency(currency: str) -> str:
    if not (len(currency) == 3 and currency.isascii() and currency.isalpha()):
        raise InvalidEventError("currency must be a three-letter code")
    return currency.upper()


def _check_id(field: str, value: str) -> None:
    if not value or value.isspace():
        raise InvalidEventError(f"{field} is empty")
    if len(value) > MAX_ID_LENGTH:
        raise InvalidEventError(f"{field} is longer than {MAX_ID_LENGTH} characters")


def _check_time(field: str, at_us: int) -> None:
    if not EARLIEST_US <= at_us < LATEST_US:
        is_a_date = micros_of(_FIRST_DATE) <= at_us < micros_of(_LAST_DATE)
        day = date_of(at_us // DAY_US) if is_a_date else f"{at_us} (microseconds)"
        years = f"{EARLIEST_TIME.year} to {LATEST_TIME.year - 1}"
        raise InvalidEventError(f"{field} {day} is outside the years {years}")


def _check_money(field: str, amount_e4: int) -> None:
    if 0 < amount_e4 < MAX_AMOUNT_E4:
        return
    if abs(amount_e4) >= MAX_AMOUNT_E4:
        raise too_large(field)
    raise InvalidEventError(f"{field} {decimal_of(amount_e4).normalize():f} is not positive")


def _checked_attributes(attributes: dict[str, str]) -> dict[str, str]:
    if len(attributes) > MAX_ATTRIBUTES:
        raise InvalidEventError(f"more than {MAX_ATTRIBUTES} attributes")
    if any(len(name) + len(value) > MAX_ATTRIBUTE_LENGTH for name, value in attributes.items()):
        raise InvalidEventError(f"an attribute is longer than {MAX_ATTRIBUTE_LENGTH} characters")
    return attributes
