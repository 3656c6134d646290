"""Scores that a credit manager would try first, and the question that training asks."""

import pytest
from msgspec.structs import replace

from duecast.core.arrears import UsualDebts
from duecast.inference.local import LocalPredictor
from duecast.models.delay.train import train_model
from duecast.models.score.cases import cases_of
from duecast.models.score.sample import BookSample
from duecast.models.score.scorecard import prior_scorecard
from tests.models.score.books import TODAY, USUAL, Bill, User, assessments, scores
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay, reverse
from tests.support.models import training_of

PRIOR = replace(prior_scorecard(), usual=USUAL)


def record(days_late=0):
    bills = (Bill(TODAY - 80 - 28 * back, 2000).paid(days_late) for back in range(20))
    return User(tuple(bills))


@pytest.mark.parametrize(
    ("bill", "status"),
    [
        (
            Bill(TODAY - 200, 4800)
            .cleared_on(TODAY - 170, 4770)
            .cleared_on(TODAY - 9, None, "write_off"),
            "current",
        ),
        (Bill(TODAY - 200, 4800).cleared_on(TODAY - 170, 4770), "overdue"),
        (Bill(TODAY - 200, 9), "overdue"),
        (Bill(TODAY - 212, 1000).paid(91), "current"),
        (Bill(TODAY - 130, 1000).paid(90), "current"),
        (Bill(TODAY - 400, 1000).cleared_on(TODAY - 365, kind="write_off"), "current"),
    ],
    ids=["remainder written off", "remainder", "trifle", "probation over", "90 days", "a year on"],
)
def test_what_is_no_default(bill, status):
    [found] = assessments(PRIOR, [record().plus(bill)])
    assert (found.status, found.score > 400, found.p_delinquent < 1) == (status, True, True)


def test_trifles_in_two_currencies_are_material_together():
    late = Bill(TODAY - 70, 6), Bill(TODAY - 70, 900, currency="JPY")
    found = assessments(PRIOR, [record().plus(*some) for some in (late[:1], late[1:], late)])
    assert [each.p_delinquent == 1 for each in found] == [False, False, True]


def test_a_lot_repaid_on_its_day_still_counts_toward_its_size():
    paid, rest = draw("a", 0, 9900), draw("b", 0.8, 90)
    [case] = cases_of([paid, repay("a", 0.5), rest], [DAY_ZERO + 200], UTC_CALENDAR)
    assert case.is_open(USUAL)


def test_capped_users_rank_among_themselves():
    owed = [Bill(TODAY - 90, amount) for amount in (2000, 20_000, 200_000)]
    small, large, huge = scores(PRIOR, [record().plus(bill) for bill in owed])
    assert 400 >= small > large > huge > 0


def test_the_prior_orders_payers_as_a_lender_would():
    newcomer = User((Bill(TODAY - 31, 1).paid(),))
    punctual, casual, new, late = scores(PRIOR, [record(), record(3), newcomer, record(45)])
    assert punctual > casual > late
    assert punctual - 50 > new > late + 50


@pytest.mark.parametrize(
    ("events", "answers"),
    [
        ([repay("a", 32)], [0, 0, 0, 0, 0]),
        ([repay("a", 60)], [1, 1, 1, 1, 0]),
        ([repay("a", 61)], [1, 1, 1, 1, 1]),
        ([repay("a", 30, 995)], [0, 0, 0, 0, 0]),
        ([repay("a", 36, 600)], [1, 1, 1, 1, 1]),
        ([repay("a", 31, kind="write_off")], [1, 1, 1, 1, 1]),
        ([repay("a", 38, kind="credit_note")], [1, 1, 0, 0, 0]),
        ([repay("a", 30), reverse(repay("a", 30), 33)], [1, 1, 1, 1, 1]),
        ([repay("a", 30), draw("b", 50, 1000)], [1, 1, 1, 0, 0]),
    ],
    ids=["2 late", "30", "31", "remainder", "part", "write-off", "credit", "bounced", "later draw"],
)
def test_the_answers_are_what_passed_each_limit_within_90_days(events, answers):
    [case] = cases_of([draw("a", 0, 1000), *events], [DAY_ZERO + 5], UTC_CALENDAR)
    assert case.answers(USUAL) == answers
    assert case.aging.open_e4 == 1000 * 10_000


def test_a_dormant_user_is_no_case():
    events = [draw("a", 0), repay("a", 30), draw("b", 200)]
    days = [DAY_ZERO + day for day in (-1, 29, 30, 109, 110)]
    found = cases_of(events, days, UTC_CALENDAR)
    assert [case.aging.day - DAY_ZERO for case in found] == [29, 110]


def test_a_usual_debt_is_the_median_lot_of_its_currency():
    events = [draw(str(n), 0, 10) for n in range(50)]
    events += [draw("a", 1, 700), draw("b", 2, 900, terms=7), draw("c", 3, 5, currency="USD")]
    sample = BookSample(None, UTC_CALENDAR)
    assert list(sample.taking_from([events])) == [events]
    assert sample.usual_debts() == UsualDebts({"EUR": 700, "USD": 5}, 700, 30)


def test_a_large_book_gives_a_bounded_sample(monkeypatch):
    monkeypatch.setattr("duecast.models.score.sample.MOST_CASES", 100)
    sample = BookSample(None, UTC_CALENDAR)
    list(sample.taking_from([draw("a", 0, terms=300, user=str(n))] for n in range(200)))
    users = [int(case.user_id) for case in sample.cases(DAY_ZERO + 900)]
    assert 30 < len(users) <= 100
    assert min(users) < 40 < 160 < max(users)


def test_a_tiny_book_leans_on_the_prior_and_knows_a_late_payer(tmp_path):
    punctual = [
        each for n in range(6) for each in (draw(str(n), 30 * n), repay(str(n), 30 * n + 30))
    ]
    train_model([punctual], None, UTC_CALENDAR, tmp_path, progress=False)
    assert 0 < training_of(tmp_path).scorecard_own_weight < 0.1
    card = LocalPredictor(tmp_path).scorecard
    assert card.usual == UsualDebts({"EUR": 100}, 100, 30)
    good, late = scores(card, [record(), record(45)])
    assert good > 700 > 600 > late
