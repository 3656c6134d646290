"""The input events as the engine holds and stores them, and the rules that make one valid.

Whatever takes an event from outside calls `check`, once. Fields stand in their schema's order.
A stored event is its tag and its fields, so a new field goes last and has a default.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, get_args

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
MAX_ATTRIBUTES = 64
MAX_ATTRIBUTE_LENGTH = 256
NO_CURRENCY = "XXX"  # ISO 4217's code for "none given"

RepaymentKind = Literal["payment", "credit_note", "write_off", "reversal"]
REPAYMENT_KINDS = get_args(RepaymentKind)
FraudKind = Literal["fraud", "chargeback"]

TRANSACTION_TAG, REPAYMENT_TAG = 0, 1
Identity = tuple[int, str]  # the tag and the event's own id
Order = tuple[int, int, str]  # the one order in which events are folded: by time, then identity


class _Stored(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    pass


class TransactionCreated(_Stored, tag=TRANSACTION_TAG):
    transaction_id: str
    user_id: str
    at_us: int
    amount_e4: int
    currency: str
    due_at_us: int | None = None  # None: at once
    credit_limit_e4: int | None = None
    attributes: dict[str, str] | None = None

    @property
    def order(self) -> Order:
        return self.at_us, TRANSACTION_TAG, self.transaction_id

    def check(self) -> None:
        """Also gives the currency and empty attributes one spelling."""
        _check_id("user_id", self.user_id)
        _check_id("transaction_id", self.transaction_id)
        _check_time("created_at", self.at_us)
        _check_money("amount", self.amount_e4)
        if not (len(self.currency) == 3 and self.currency.isascii() and self.currency.isalpha()):
            raise InvalidEventError("currency must be a three-letter code")
        self.currency = self.currency.upper()
        if self.due_at_us is not None:
            _check_time("due_at", self.due_at_us)
            # A due date often has no time of day, so it may precede creation by hours.
            if self.at_us - self.due_at_us >= 2 * DAY_US:
                raise InvalidEventError("due_at is before created_at")
        if self.credit_limit_e4:
            _check_money("credit_limit", self.credit_limit_e4)
        self.attributes = _checked_attributes(self.attributes) if self.attributes else None


class RepaymentSettled(_Stored, tag=REPAYMENT_TAG):
    repayment_id: str
    transaction_id: str
    user_id: str
    at_us: int
    amount_e4: int | None = None  # None: in full
    kind: RepaymentKind = "payment"
    reverses: str | None = None

    @property
    def order(self) -> Order:
        return self.at_us, REPAYMENT_TAG, self.repayment_id

    def check(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("repayment_id", self.repayment_id)
        _check_id("transaction_id", self.transaction_id)
        _check_time("settled_at", self.at_us)
        if self.amount_e4 is not None:
            _check_money("amount", self.amount_e4)
        if self.kind == "reversal":
            _check_id("reverses", self.reverses or "")
            if self.reverses == self.repayment_id:
                raise InvalidEventError("a reversal needs a repayment_id of its own")
        elif self.kind not in REPAYMENT_KINDS:
            raise InvalidEventError(f"kind must be one of {', '.join(REPAYMENT_KINDS)}")
        elif self.reverses is not None:
            raise InvalidEventError("only a reversal may set reverses")


class FraudReported(Struct, gc=False):
    """It changes no account. `attributes` and `amount_e4` are those of the transaction."""

    transaction_id: str
    user_id: str
    at_us: int
    kind: FraudKind = "fraud"
    attributes: dict[str, str] | None = None
    amount_e4: int | None = None

    def check(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("transaction_id", self.transaction_id)
        _check_time("reported_at", self.at_us)
        if self.kind not in get_args(FraudKind):
            raise InvalidEventError(f"kind must be one of {', '.join(get_args(FraudKind))}")
        self.attributes = _checked_attributes(self.attributes) if self.attributes else None
        if self.amount_e4 is not None:
            _check_money("amount", self.amount_e4)


Event = TransactionCreated | RepaymentSettled  # what an account is made of
Input = Event | FraudReported


def reversed_ids_of(events: Iterable[Event]) -> frozenset[str]:
    return frozenset(
        event.reverses for event in events if isinstance(event, RepaymentSettled) and event.reverses
    )


def too_large(field: str) -> InvalidEventError:
    return InvalidEventError(f"{field} must be a number below {MAX_AMOUNT:,}")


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
