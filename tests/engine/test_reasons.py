"""A reason is true if replaying the user's events without its cause gains about its points."""

import numpy as np
import pytest
from msgspec.structs import replace

from duecast.config import Settings
from duecast.core.events import RepaymentSettled, TransactionCreated
from duecast.core.profile import profile_of
from duecast.core.units import DAY_US
from duecast.engine.embedded import final_scores
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from tests.support.engine import Harness
from tests.support.events import UTC_CALENDAR, draw, repay

day_of = UTC_CALENDAR.day_at


def without(code, events, day):
    drawn = {each.transaction_id: each for each in events if isinstance(each, TransactionCreated)}
    paid = {each.transaction_id: each for each in events if isinstance(each, RepaymentSettled)}
    for key, debt in drawn.items():
        due_day, noon_us = day_of(debt.due_at_us), debt.due_at_us + DAY_US // 2
        if code == "late_history" and key in paid and day_of(paid[key].at_us) > due_day:
            paid[key] = replace(paid[key], at_us=noon_us)
        elif code == "past_due" and key not in paid and due_day < day:
            paid[key] = RepaymentSettled(key, key, debt.user_id, noon_us)
        elif code == "no_history" and not paid:
            paid[key] = RepaymentSettled(key, key, debt.user_id, debt.due_at_us)
    return sorted([*drawn.values(), *paid.values()], key=lambda event: event.order)


def claimed_and_real_points(model, code, users=1500):
    histories = list(events_by_user(simulate_book(users, seed=9)))
    day = max(day_of(events[-1].at_us) for events in histories)
    predictor, claimed, real = LocalPredictor(model), [], []
    before, after = (
        final_scores(
            [("u", profile_of(own, UTC_CALENDAR)) for own in each], predictor, day, Settings()
        )
        for each in (histories, [without(code, each, day) for each in histories])
    )
    for old, new in zip(before, after, strict=True):
        for reason in old.reasons:
            if reason.code == code:
                claimed.append(reason.points)
                real.append(new.score - old.score)
    return np.array(claimed), np.array(real)


@pytest.mark.parametrize("code", ["late_history", "past_due", "no_history"])
def test_removing_the_cause_gains_about_the_points(model_folder, code):
    claimed, real = claimed_and_real_points(model_folder, code)
    errors = np.abs(claimed - real)
    assert len(errors) >= 10
    assert np.median(errors) <= 0.1 * np.median(real) + 2
    assert np.mean(errors <= 0.25 * real + 20) >= 0.9


def test_two_causes_of_default_are_priced_apart_and_together():
    run = Harness()
    run.send(draw("a", 0), repay("a", 1), draw("b", 2, 10), draw("c", 3, 10))
    run.send(repay("b", 50, kind="write_off"))
    assert {r["code"] for r in run.latest()["reasons"]} == {"written_off", "unpaid_debts"}
    run.advance(200)
    assert run.latest()["score"] == 300
    assert [(r["code"], r["points"]) for r in run.latest()["reasons"]] == [("unpaid_debts", 620)]


def test_a_spotless_record_has_no_reason():
    run = Harness()
    run.send(draw("a", 0), repay("a", 30))
    assert run.latest()["reasons"] == []


def test_reasons_can_be_turned_off():
    run = Harness(reasons=False)
    run.send(draw("a", 0))
    run.advance(40)
    assert (run.latest()["status"], run.latest()["reasons"]) == ("overdue", [])
