"""A reason is true if replaying the user's events without its cause gains its points."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as changed

from duecast.models.score.scorecard import prior_scorecard
from tests.models.score.books import TODAY, USUAL, Bill, User, assessments, random_users, scores
from tests.support.engine import Harness
from tests.support.events import draw, repay

PRIOR = changed(prior_scorecard(), usual=USUAL)


def without(code, user):
    def mended(bill):
        cleared = bill.cleared
        if code == "late_history":
            cleared = [(min(d, bill.due), part, k) for d, part, k in cleared]
        elif code == "written_off":
            cleared = [
                (min(bill.due, TODAY), part, "payment") if k == "write_off" else (d, part, k)
                for d, part, k in cleared
            ]
        elif code == "past_due" and bill.left and bill.due < TODAY:
            cleared = [(bill.due, bill.left, "payment"), *cleared]
        elif code == "exposure" and bill.left and bill.due >= TODAY:
            cleared = [(bill.day, bill.left, "credit_note"), *cleared]
        return replace(bill, cleared=tuple(cleared))

    if code in ("thin_evidence", "no_history"):
        return user.plus(Bill(TODAY - 30, 1000).paid())
    return replace(user, bills=tuple(map(mended, user.bills)))


@pytest.mark.parametrize(
    "code", ["late_history", "past_due", "written_off", "exposure", "thin_evidence", "no_history"]
)
def test_removing_the_cause_gains_the_points(code):
    # With one clearing a debt, and a year of history, there is one way to take each cause away.
    users = [
        user
        for user in random_users(1, 4000)[1]
        if all(len(bill.cleared) < 2 and bill.day > TODAY - 365 for bill in user.bills)
        and len({bill.day for bill in user.bills}) == len(user.bills)
        and all(part is None for bill in user.bills for _, part, _ in bill.cleared)
        and not (code == "written_off" and any(bill.due > TODAY for bill in user.bills))
        and not (code == "late_history" and "write_off" in str(user))
    ]
    claims = [
        (user, found.score + reason.points)
        for user, found in zip(users, assessments(PRIOR, users), strict=True)
        for reason in found.reasons
        if reason.code == code
    ]
    assert len(claims) >= 10
    real = scores(PRIOR, [without(code, user) for user, _ in claims])
    assert np.abs(real - [claimed for _, claimed in claims]).max() <= 1


def texts(*bills, limit=None):
    [found] = assessments(PRIOR, [User(bills, limit)])
    assert [each.points for each in found.reasons] == sorted(r.points for r in found.reasons)[::-1]
    return {each.code: each.text for each in found.reasons}


def test_reasons_name_the_users_own_money_and_days():
    assert texts(Bill(TODAY - 48, 12_400)) == {
        "past_due": "12,400 EUR is 18 days past due.",
        "no_history": "No transaction has been repaid yet.",
    }
    owed = Bill(TODAY - 31, 99.5), Bill(TODAY - 40, 90_000, currency="JPY")
    assert texts(*owed)["past_due"] == "90,000 JPY plus 99.50 EUR is up to 10 days past due."
    assert texts(
        Bill(TODAY - 90, 20).paid(50),
        Bill(TODAY - 80, 1250.125).paid(20),
        Bill(TODAY, 6000),
        limit=5,
    ) == {
        "exposure": "6,000 EUR is owed on a limit of 5,000.",
        "late_history": "Earlier debts were cleared late, such as 1,250.1250 EUR by 20 days.",
        "thin_evidence": "The record is short or old: 1,270.1250 EUR has been repaid in all.",
    }
    assert texts(Bill(TODAY - 140, 500).paid(100))["probation"] == (
        "500 EUR was over 90 days past due on 2029-06-13, so the default stands until 2029-09-11."
    )


def test_two_causes_of_default_are_priced_apart_and_together():
    lost = Bill(TODAY - 200, 900).cleared_on(TODAY - 50, kind="write_off")
    [both, neither] = assessments(
        PRIOR,
        [
            User((lost, Bill(TODAY - 201, 900))),
            User((replace(lost, cleared=()).paid(), Bill(TODAY - 201, 900).paid())),
        ],
    )
    points = {each.code: each.points for each in both.reasons}
    assert points["unpaid_debts"] == neither.score - both.score
    assert points["unpaid_debts"] > points["past_due"] + points["written_off"]


def test_a_long_spotless_record_has_no_reason():
    assert texts(*(Bill(TODAY - 30 * back, 1000).paid() for back in range(1, 9))) == {}


def test_reasons_can_be_turned_off():
    run = Harness(reasons=False)
    run.send(draw("a", 0), repay("a", 1, 5))
    run.advance(40)
    assert (run.latest()["status"], run.latest()["reasons"]) == ("overdue", [])
