"""Money and time as integers. A name ends in its unit.

`_e4`: ten-thousandths of the currency. One amount fits 64 unsigned bits; a sum need not.
`_us`: microseconds since 1970 in UTC. `_local_us`: the same, as the lender's wall clock reads.
`_day`: whole local days since 1970.
"""

from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_EVEN, Context, Decimal

ONE_E4 = 10_000
SECOND_US = 1_000_000
SECONDS_PER_DAY = 86_400
DAY_US = SECONDS_PER_DAY * SECOND_US
MICROSECOND = timedelta(microseconds=1)

_EPOCH = datetime.fromtimestamp(0, UTC)
_STEP = Decimal("0.0001")
_EXACT = Context(prec=38, rounding=ROUND_HALF_EVEN)  # whatever the caller's own context is


def micros_of(at: datetime) -> int:
    return (at - _EPOCH) // MICROSECOND


def time_of(at_us: int) -> datetime:
    """Exact until the year 2242."""
    return datetime.fromtimestamp(at_us / SECOND_US, UTC)


def fractional_day(local_us: int) -> float:
    """The day number with the time of day as its fraction, as models take it."""
    return local_us / SECOND_US / SECONDS_PER_DAY


def e4_of(amount: Decimal) -> int:
    return int(_EXACT.scaleb(_EXACT.quantize(amount, _STEP), 4))


def decimal_of(amount_e4: int) -> Decimal:
    return _EXACT.multiply(amount_e4, _STEP)


def time_or_none(at_us: int | None) -> datetime | None:
    return None if at_us is None else time_of(at_us)


def decimal_or_none(amount_e4: int | None) -> Decimal | None:
    return None if amount_e4 is None else decimal_of(amount_e4)
