"""Dates that are early, late or wrong."""

import pytest
from msgspec.structs import replace

from duecast.core.units import DAY_US
from duecast.engine.engine import PartitionEvents
from duecast.ledger.events import events_in_order
from duecast.ledger.simulate import simulate_book
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, draw, repay

EVENTS = list(events_in_order(simulate_book(60, seed=2, days=300)))
END = EVENTS[-1].at_us // DAY_US - DAY_ZERO


def defaulters(events, without):
    run = Harness()
    for start in range(0, len(events), 100):
        run.send(*events[start : start + 100])
    return {each["user_id"] for each in run.scores if each["status"] == "default"} - {without}


@pytest.mark.parametrize("place", [0, 20, 299, len(EVENTS) // 2, -1])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_date_mistyped_by_a_year_puts_nobody_else_in_default(place, is_sorted):
    events = list(EVENTS)
    slip = events[place] = replace(events[place], at_us=events[place].at_us + 365 * DAY_US)
    if is_sorted:
        events.sort(key=lambda event: event.at_us)
    assert defaulters(events, slip.user_id) <= defaulters(EVENTS, slip.user_id)


def test_nor_its_own_user_whose_correction_leaves_no_trace():
    slip, run = draw("slip", END + 350), Harness()
    run.send(*EVENTS, draw("a", END), slip)
    assert run.latest()["status"] == "current"
    run.send(replace(draw("slip", END - 15), revision=1))
    run.wait()
    assert run.latest()["status"] == "current"
    assert not [w for w in run.warnings if (w["user_id"], w["kind"]) == ("u", "past_due")]


def test_an_event_dated_just_past_midnight_makes_nothing_overdue_yet():
    run = Harness(replay=False)
    run.send(draw("a", 0))
    run.advance(30)
    run.engine.process([PartitionEvents(0, [draw("b", 31.001)])], today=DAY_ZERO + 30)
    assert (run.latest()["transaction_id"], run.latest()["days_past_due"]) == ("b", 0)
    run.advance(31)
    assert run.latest()["days_past_due"] == 1


def test_a_clock_that_ran_ahead_is_set_back_with_all_that_it_said():
    run = Harness(replay=False)
    run.send(draw("a", 0))
    run.advance(375)
    assert run.latest()["status"] == "default"
    run.engine.complete(run.engine.set_back(0, DAY_ZERO + 10, ["u"]))
    assert (run.latest()["status"], run.latest()["active_warnings"]) == ("current", [])
    assert max(run.outcomes, key=lambda outcome: outcome["sequence"])["outcome"] == "retracted"
    run.restart()
    run.advance(31)
    assert run.latest()["days_past_due"] == 1


def test_a_late_debt_is_not_believed_unpaid_until_the_past_has_stopped_arriving():
    run = Harness(replay=False)
    run.send(draw("known", 160, 50))
    run.advance(200)
    run.wait()
    warned = run.warned()
    run.send(draw("paid", 0), draw("unpaid", 1))
    run.restart()
    assert [(u["days_past_due"], u["incomplete"]) for u in run.scores[-2:]] == [(10, True)] * 2
    run.send(repay("paid", 30))
    assert (run.warned(), [o["outcome"] for o in run.outcomes]) == (warned, ["settled"])
    run.wait()
    assert (run.latest()["days_past_due"], run.latest()["incomplete"]) == (169, False)
    assert [(o["transaction_id"], o["outcome"]) for o in run.outcomes[1:]] == [("unpaid", "unpaid")]
    assert ("past_due_90", "raised") in run.warned()
