from datetime import datetime
from decimal import Decimal, localcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duecast.core.events import EARLIEST_US, LATEST_US
from duecast.core.units import decimal_of, e4_of, micros_of, time_of
from duecast.errors import InvalidEventError
from duecast.schemas.records import Repayment, Transaction
from tests.support.events import at, draw, repay


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: draw("a", 0, user=" "), "user_id is empty"),
        (lambda: draw("a" * 257, 0), "transaction_id is longer"),
        (lambda: draw("a", 0, 0), "amount 0 is not positive"),
        (lambda: draw("a", 0, "-5"), "amount -5 is not positive"),
        (lambda: draw("a", 0, "NaN"), "amount must be a number"),
        (lambda: draw("a", 0, "1e15"), "amount must be a number"),
        (lambda: draw("a", 0, limit=-1), "credit_limit -1"),
        (lambda: draw("a", 0, currency="€"), "three-letter"),
        (lambda: draw("a", -19_000), "outside the years"),
        (lambda: draw("a", 0, terms=-5), "due_at is before"),
        (lambda: draw("a", 0, attributes={str(n): "" for n in range(65)}), "more than 64"),
        (lambda: draw("a", 0, attributes={"note": "x" * 300}), "attribute is longer"),
        (lambda: repay("a", 0, kind="reversal"), "reverses is empty"),
        (lambda: repay("a", 0, kind="refund"), "kind must be"),
        (lambda: Repayment("r", "a", "u", at(0), reverses="q"), "only a reversal"),
        (lambda: Repayment("r", "a", "u", datetime.fromisoformat("2024-01-01")), "no time zone"),
        (lambda: Transaction("a", "u", at(0), 0.1, "EUR"), "must be a Decimal"),
    ],
)
def test_invalid_events_say_why(make, reason):
    with pytest.raises(InvalidEventError, match=reason):
        make()


def test_spellings_of_the_same_content_are_equal():
    plain = Transaction("a", "u", at(0), Decimal("0.3"), "EUR")
    assert plain == Transaction("a", "u", at(0), Decimal(str(0.1 + 0.2)), "eur", attributes={})


@given(st.integers(EARLIEST_US, LATEST_US), st.integers(-(10**30), 10**30))
def test_units_convert_exactly_whatever_the_callers_decimal_context(at_us, amount_e4):
    with localcontext(prec=3):
        assert (micros_of(time_of(at_us)), e4_of(decimal_of(amount_e4))) == (at_us, amount_e4)
