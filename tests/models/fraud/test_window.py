from decimal import Decimal
from functools import reduce

import mmh3
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from duecast.errors import DuecastError
from duecast.models.fraud.inputs import MAX_FIELDS, fraud_row, stack_fraud_rows
from duecast.models.fraud.reports import ReportIndex
from duecast.models.fraud.window import add_payment, attribute_code, payments_in
from tests.support.fraud import payment


def window_of(payments):
    return reduce(add_payment, payments, b"")


def test_a_code_holds_one_probe_from_each_slice_of_the_hash():
    whole = mmh3.hash128("device:phone", signed=False)
    code = attribute_code("device", "phone")
    assert [code >> 8 * i & 255 for i in range(4)] == [(whole >> 32 * i) % 256 for i in range(4)]
    assert code != attribute_code("terminal", "phone")
    assert attribute_code("device", None) == attribute_code("device", "") == 0


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.sampled_from([5, 299, 300, 301, 400]))
def test_a_window_depends_only_on_the_set_of_payments(seed, count):
    rng = np.random.default_rng(seed)
    payments = [
        payment(n, day=int(rng.integers(50)), **dict.fromkeys("abc"[: n % 4], str(n % 7)))
        for n in range(count)
    ]
    shuffled = [payments[n % count] for n in rng.permutation(count * 2)]
    assert window_of(shuffled) == window_of(payments)


def test_a_window_keeps_the_newest_300_with_their_own_attributes():
    payments = [payment(n, day=n, amount=n + 1, **{"ab"[n % 2]: str(n)}) for n in range(350)]
    held = payments_in(window_of(reversed(payments)), ["a", "absent"])
    assert held.amounts.tolist() == list(range(51, 351))
    expected = [[0 if n % 2 else attribute_code("a", str(n)), 0] for n in range(50, 350)]
    assert held.codes.tolist() == expected


def test_a_window_of_an_unknown_format_is_refused():
    with pytest.raises(DuecastError, match="format 2"):
        add_payment(msgpack.encode([2, b"", b""]), payment(0))


def test_a_view_shows_the_payment_then_strictly_earlier_ones():
    scored = payment(9, day=5, amount=90, device="new")
    others = [payment(n, day=day, amount=n, device="old") for n, day in enumerate((1, 4, 5, 6), 1)]
    view = fraud_row(window_of([*others, scored]), scored, ReportIndex(["device"]))
    assert view.events.tolist() == [[90, 0], [2, 1], [1, 4]]
    assert view.codes[:, 0].tolist() == [attribute_code("device", v) for v in ("new", "old", "old")]


def test_a_microsecond_is_enough_to_be_earlier():
    first, second = payment(1), payment(2)
    second.at_us += 1
    assert len(fraud_row(window_of([first]), second, ReportIndex([])).events) == 2


def test_the_largest_input_is_under_10_kb():
    attributes = dict.fromkeys("abcdefgh", "x")
    window = window_of(payment(n, day=n, **attributes) for n in range(320))
    scored = payment(999, day=999, amount=Decimal(10) ** 14, **attributes)
    inputs = stack_fraud_rows([fraud_row(window, scored, ReportIndex("abcdefgh"[:MAX_FIELDS]))])
    assert inputs.lengths.tolist() == [[300]]
    assert sum(array.nbytes for array in inputs) <= 10_000
    assert [array.dtype for array in inputs] == [np.float32, np.int32, np.int32, np.float32]
