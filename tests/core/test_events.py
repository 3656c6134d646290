from datetime import datetime
from decimal import Decimal

import pytest

from duecast.core.events import Repayment, Transaction
from duecast.errors import InvalidEventError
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
