"""The input events and the rules that make one valid."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal, get_args

from msgspec import Struct

from duecast.errors import InvalidEventError

EARLIEST_TIME = datetime(1980, 1, 1, tzinfo=UTC)  # also catches seconds sent as microseconds
LATEST_TIME = datetime(2100, 1, 1, tzinfo=UTC)
FUTURE_TOLERANCE = timedelta(days=1)  # how far a producer's clock or zone may be off
MONEY_STEP = Decimal("0.0001")
MAX_AMOUNT = Decimal(10) ** 15
MAX_ID_LENGTH = 256
MAX_ATTRIBUTES = 64
MAX_ATTRIBUTE_LENGTH = 256
NO_CURRENCY = "XXX"  # ISO 4217's code for "none given"

RepaymentKind = Literal["payment", "credit_note", "write_off", "reversal"]
REPAYMENT_KINDS = get_args(RepaymentKind)
FraudKind = Literal["fraud", "chargeback"]


class Transaction(Struct, gc=False):
    """Credit drawn by a user. With no `due_at` it is due at once."""

    transaction_id: str
    user_id: str
    created_at: datetime
    amount: Decimal
    currency: str
    due_at: datetime | None = None
    credit_limit: Decimal | None = None
    attributes: dict[str, str] | None = None

    def __post_init__(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("transaction_id", self.transaction_id)
        self.created_at = _checked_time("created_at", self.created_at)
        self.amount = _checked_money("amount", self.amount)
        if not (len(self.currency) == 3 and self.currency.isascii() and self.currency.isalpha()):
            raise InvalidEventError("currency must be a three-letter code")
        self.currency = self.currency.upper()
        if self.due_at is not None:
            self.due_at = _checked_time("due_at", self.due_at)
            # A due date often has no time of day, so it may precede creation by hours.
            if (self.created_at - self.due_at).days >= 2:
                raise InvalidEventError("due_at is before created_at")
        if self.credit_limit is not None:
            self.credit_limit = _checked_money("credit_limit", self.credit_limit, zero_ok=True)
        if self.attributes:
            _check_attributes(self.attributes)
        else:
            self.attributes = None

    @property
    def at(self) -> datetime:
        return self.created_at

    @property
    def order(self) -> tuple[datetime, int, str]:
        return self.created_at, 0, self.transaction_id


class Repayment(Struct, gc=False):
    """Something that reduces a debt (`amount=None`: in full), or the reversal of one."""

    repayment_id: str
    transaction_id: str
    user_id: str
    settled_at: datetime
    amount: Decimal | None = None
    kind: RepaymentKind = "payment"
    reverses: str | None = None

    def __post_init__(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("repayment_id", self.repayment_id)
        _check_id("transaction_id", self.transaction_id)
        self.settled_at = _checked_time("settled_at", self.settled_at)
        if self.amount is not None:
            self.amount = _checked_money("amount", self.amount)
        if self.kind == "reversal":
            _check_id("reverses", self.reverses or "")
            if self.reverses == self.repayment_id:
                raise InvalidEventError("a reversal needs a repayment_id of its own")
        elif self.kind not in REPAYMENT_KINDS:
            raise InvalidEventError(f"kind must be one of {', '.join(REPAYMENT_KINDS)}")
        elif self.reverses is not None:
            raise InvalidEventError("only a reversal may set reverses")

    @property
    def at(self) -> datetime:
        return self.settled_at

    @property
    def order(self) -> tuple[datetime, int, str]:
        return self.settled_at, 1, self.repayment_id


class FraudReport(Struct, gc=False):
    """A confirmed fraud or chargeback. `attributes` and `amount` are those of the transaction."""

    transaction_id: str
    user_id: str
    reported_at: datetime
    kind: FraudKind = "fraud"
    attributes: dict[str, str] | None = None
    amount: Decimal | None = None

    def __post_init__(self) -> None:
        _check_id("user_id", self.user_id)
        _check_id("transaction_id", self.transaction_id)
        self.reported_at = _checked_time("reported_at", self.reported_at)
        if self.kind not in get_args(FraudKind):
            raise InvalidEventError(f"kind must be one of {', '.join(get_args(FraudKind))}")
        if self.attributes:
            _check_attributes(self.attributes)
        else:
            self.attributes = None
        if self.amount is not None:
            self.amount = _checked_money("amount", self.amount)

    @property
    def at(self) -> datetime:
        return self.reported_at


# `order` is the one order in which events are folded: by time, transactions first, then by id.
Event = Transaction | Repayment
Input = Event | FraudReport


def _check_id(field: str, value: str) -> None:
    if not value or value.isspace():
        raise InvalidEventError(f"{field} is empty")
    if len(value) > MAX_ID_LENGTH:
        raise InvalidEventError(f"{field} is longer than {MAX_ID_LENGTH} characters")


def _checked_time(field: str, value: datetime) -> datetime:
    if value.tzinfo is None:
        raise InvalidEventError(f"{field} has no time zone")
    if not EARLIEST_TIME <= value < LATEST_TIME:
        years = f"{EARLIEST_TIME.year} to {LATEST_TIME.year - 1}"
        raise InvalidEventError(f"{field} {value.isoformat()} is outside the years {years}")
    return value.astimezone(UTC)


def _checked_money(field: str, value: Decimal, zero_ok: bool = False) -> Decimal:
    if not isinstance(value, Decimal):
        raise InvalidEventError(f"{field} must be a Decimal")
    if not (value.is_finite() and value.copy_abs() < MAX_AMOUNT):
        raise InvalidEventError(f"{field} must be a number below {MAX_AMOUNT:,}")
    rounded = value.quantize(MONEY_STEP)
    if rounded <= 0 and not (zero_ok and rounded == 0):
        raise InvalidEventError(f"{field} {rounded.normalize():f} is not positive")
    return rounded


def _check_attributes(attributes: dict[str, str]) -> None:
    if len(attributes) > MAX_ATTRIBUTES:
        raise InvalidEventError(f"more than {MAX_ATTRIBUTES} attributes")
    if any(len(name) + len(value) > MAX_ATTRIBUTE_LENGTH for name, value in attributes.items()):
        raise InvalidEventError(f"an attribute is longer than {MAX_ATTRIBUTE_LENGTH} characters")
