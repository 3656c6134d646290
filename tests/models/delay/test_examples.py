import pytest
import torch

from duecast.core.as_known import effects_of
from duecast.errors import DuecastError
from duecast.models.delay.examples import build_examples
from duecast.models.delay.inputs import DRAWN, stack_delay_rows
from tests.support.events import UTC_CALENDAR, at, draw, repay, reverse


def labels_of(events, until=None):
    labels = build_examples([events], until and at(until), UTC_CALENDAR).labels
    return list(zip(labels.delay.tolist(), labels.closed.tolist(), strict=True))


def test_examples_are_what_serving_would_have_seen():
    events = [draw("a", 0), draw("b", 10, 300), repay("a", 40), draw("c", 50, 700), repay("b", 51)]
    served = stack_delay_rows(
        [added.row for _, added in effects_of(events, UTC_CALENDAR) if added.row]
    )
    inputs, _ = build_examples([events[::-1] * 2], None, UTC_CALENDAR).batch(torch.arange(3))
    expected = served._replace(candidates=served.candidates[:, DRAWN:])
    assert [each.tolist() for each in inputs] == [each.tolist() for each in expected]


def test_a_debt_open_at_the_cutoff_is_at_least_that_late():
    events = [draw("early", 0), draw("late", 1), draw("open", 2), draw("young", 90)]
    events += [repay("early", 20), repay("late", 38), repay("open", 100), draw("last", 99.5)]
    assert labels_of(events, until=100)[:4] == [(-10, True), (7, True), (68, False), (-20, False)]


def test_write_offs_reversals_and_credit_notes():
    payment = repay("bounced", 31)
    events = [draw("lost", 0), draw("bounced", 1), draw("cancelled", 2), draw("part", 3)]
    events += [repay("cancelled", 5, kind="credit_note"), payment, reverse(payment, 35)]
    events += [repay("part", 33, amount=40), repay("lost", 60, kind="write_off")]
    lost, bounced, cancelled, part = labels_of(events)
    assert [lost, bounced, part] == [(180, True), (30, False), (28, False)]
    assert cancelled < (-1000, False)  # as if it were not due for years


def test_a_cutoff_long_after_the_ledger_ends_does_not_make_open_debts_late():
    events = [draw("a", 0), draw("b", 10), repay("a", 30)]
    assert labels_of(events, until=1000) == labels_of(events) == [(0, True), (-9, False)]


@pytest.mark.parametrize("events", [[], [draw("a", 50)]])
def test_with_no_transaction_there_is_nothing_to_learn(events):
    with pytest.raises(DuecastError, match="no transaction was made before 2024-02-20"):
        labels_of(events, until=50)
