"""The eight laws of docs/scoring.md, on random accounts and under very different weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from msgspec.structs import replace as changed

from duecast.inference.local import LocalPredictor
from duecast.models.score.fit import fresh_weights
from duecast.models.score.scorecard import Scorecard, prior_scorecard
from duecast.models.training import repeatable
from tests.models.score.books import (
    TODAY,
    USUAL,
    Bill,
    User,
    assessments,
    random_bill,
    random_users,
    scores,
    wild_scorecard,
)

NEWCOMER = User((Bill(TODAY, 1).cleared_on(TODAY, kind="credit_note"),))


@pytest.fixture(scope="module", params=["fresh", "prior", "trained", "wild", "sparse", "no terms"])
def card(request):
    if request.param == "fresh":
        with repeatable(0, torch.device("cpu")):
            return Scorecard.of(USUAL, fresh_weights())
    if request.param == "trained":
        trained = LocalPredictor(request.getfixturevalue("small_model")).scorecard
        return changed(trained, usual=USUAL)
    if request.param == "prior":
        return changed(prior_scorecard(), usual=USUAL)
    if request.param == "no terms":
        return wild_scorecard(1, changed(USUAL, terms_days=0.0))
    return wild_scorecard(0 if request.param == "wild" else 5)


def gains(card, pairs):
    """From the first of each pair to the second."""
    before, after = zip(*pairs, strict=True)
    assert len(before) >= 50
    return scores(card, after) - scores(card, before)


def some_bill(rng, user, wanted):
    found = [(index, bill) for index, bill in enumerate(user.bills) if wanted(bill)]
    return [rng.choice(found)] if found else []


def last_day(bill):
    return max([bill.day, *(day for day, _, _ in bill.cleared)])


def test_1_paying_never_lowers_it(card):
    rng, users = random_users(1, 400)
    pairs = []
    for user in users:
        for index, bill in some_bill(rng, user, lambda bill: bill.left):
            day, amount = rng.randint(bill.day, TODAY), rng.choice([bill.left, bill.left / 5])
            pairs.append((user, user.swap(index, bill.cleared_on(day, amount))))
        for index, bill in some_bill(rng, user, lambda bill: "write_off" in str(bill.cleared)):
            pairs.append(
                (user, user.swap(index, bill.cleared_on(rng.randint(last_day(bill), TODAY), 10)))
            )
    found = gains(card, pairs)
    assert found.min() >= 0 < found.max()


def test_2_paying_later_is_never_better(card):
    rng, users = random_users(2)
    pairs = []
    for user in users:
        for index, bill in some_bill(rng, user, lambda bill: bill.left or bill.due < TODAY):
            bill = replace(bill, cleared=bill.cleared[:-1])
            if bill.due < TODAY:
                days = sorted(bill.due + int(rng.random() ** 3 * (TODAY - bill.due)) for _ in "ab")
                amount = rng.choice([bill.left, bill.left / 4])
                pairs.append([user.swap(index, bill.cleared_on(day, amount)) for day in days])
    found = gains(card, pairs)
    assert found.max() <= 0 > found.min()


def test_2_a_write_off_never_raises_it_within_its_year(card):
    rng, users = random_users(3, 400)
    pairs = []
    for user in users:
        for index, bill in some_bill(rng, user, lambda bill: bill.left):
            day = rng.randint(max(last_day(bill), TODAY - 364), TODAY)
            amount = rng.choice([None, bill.left / 10, bill.left / 200])
            pairs.append((user, user.swap(index, bill.cleared_on(day, amount, "write_off"))))
    assert gains(card, pairs).max() <= 0


def test_2_a_credit_note_never_does_more_than_a_payment(card):
    rng, users = random_users(4, 400)
    pairs = []
    for user in users:
        for index, bill in some_bill(rng, user, lambda bill: bill.left):
            day = rng.randint(last_day(bill), TODAY)
            kinds = "payment", "credit_note"
            pairs.append([user.swap(index, bill.cleared_on(day, None, kind)) for kind in kinds])
    assert gains(card, pairs).max() <= 0


def amended_users(seed):
    """Each with a bill that is unpaid, and has been disputed or extended."""
    rng, users = random_users(seed, 900)
    for user in users:
        for index, bill in some_bill(rng, user, lambda bill: not bill.cleared and bill.due < TODAY):
            day = rng.randint(bill.day, TODAY)
            dispute = day, "dispute", rng.choice([None, bill.amount / 2]), None
            extension = day, "extension", None, max(day, bill.due) + rng.choice([10, 60])
            bill = replace(bill, amended=(rng.choice([dispute, extension]),))
            yield rng, user.swap(index, bill), index, bill


def test_1_and_2_hold_for_disputed_and_extended_debts(card):
    paying, delaying, crediting = [], [], []
    for rng, user, index, bill in amended_users(14):
        day, _, _, due = bill.amended[0]
        first, later = sorted(
            rng.randint(min(max(day, due or bill.due), TODAY), TODAY) for _ in "ab"
        )
        amount = rng.choice([bill.amount, bill.amount / 4])
        paid = user.swap(index, bill.cleared_on(first, amount))
        paying.append((paid, user))
        delaying.append((paid, user.swap(index, bill.cleared_on(later, amount))))
        crediting.append((paid, user.swap(index, bill.cleared_on(first, amount, "credit_note"))))
    for pairs in (paying, delaying, crediting):
        assert gains(card, pairs).max() <= 1  # rounding


def test_2_an_extension_wipes_no_lateness(card):
    pairs = []
    for _, user, index, bill in amended_users(15):
        day, _, _, due = bill.amended[0]
        if due and day > bill.due:
            never_late = replace(bill, terms=due - bill.day, amended=())
            pairs.append((user.swap(index, never_late), user))
    found = gains(card, pairs)
    assert found.max() <= 0 > found.min()


def test_3_owing_more_is_never_better(card):
    rng, users = random_users(5)
    pairs = []
    for user in users:
        extra = random_bill(rng, span=rng.choice([20, 1900]))
        if user.limit and extra.currency not in {bill.currency for bill in user.bills}:
            extra = replace(extra, currency=user.bills[0].currency)
        pairs.append((user, user.plus(extra)))
        pairs.append((user, user.plus(replace(rng.choice(user.bills), cleared=()))))
        for index, bill in some_bill(rng, user, lambda bill: bill.left):
            pairs.append((user, user.swap(index, replace(bill, amount=bill.amount * 3))))
    found = gains(card, pairs)
    assert found.max() <= 0 > found.min()


def test_4_trifles_buy_nothing(card):
    rng, users = random_users(6)
    pairs = []
    for user in [*users, *[NEWCOMER] * 10]:
        count, terms = rng.choice([1, 48]), rng.choice([0, 30, 365])
        trifles = [Bill(TODAY - terms - day, round(9.9 / count, 2), terms) for day in range(count)]
        pairs.append((user, user.plus(*(bill.paid() for bill in trifles))))
    assert gains(card, pairs).max() <= 10


def test_4_time_used_is_what_earns(card):
    card = changed(card, usual=USUAL)
    rng, users = random_users(7)
    at_once, briefly = [], []
    for user in users:
        amount, terms = 30 * 10 ** rng.randrange(6), rng.choice([0, 1, 31, 61])
        at_once.append(
            (
                user,
                user.plus(Bill(TODAY - 1, amount, terms + 2 * bool(terms)).cleared_on(TODAY - 1)),
            )
        )
        share = Bill(TODAY - 34, amount * 3 / 34, 34).paid()
        briefly.append((user.plus(share), user.plus(Bill(TODAY - 3, amount, 34).cleared_on(TODAY))))
    assert gains(card, at_once).max() <= 0
    assert np.abs(gains(card, briefly)).max() <= 1


def test_5_splitting_changes_nothing(card):
    rng, users = random_users(8)
    pairs = []
    for user in users:
        for index, bill in some_bill(rng, user, lambda bill: True):
            cleared = tuple((day, part and part / 10, kind) for day, part, kind in bill.cleared)
            tenth = replace(bill, amount=bill.amount / 10, cleared=cleared)
            pairs.append((user, user.swap(index, *[tenth] * 10)))
    assert np.abs(gains(card, pairs)).max() <= 1


def highest_balance(user):
    def balance(day):
        owed = (bill for bill in user.bills if bill.day <= day < last_day(bill))
        return sum(bill.amount / USUAL.amounts[bill.currency] for bill in owed)

    return max(balance(bill.day) for bill in user.bills)


def test_6_exposure_counts(card):
    _, users = random_users(9, 400)
    clear = [user for user in users if not any(bill.left for bill in user.bills)]
    clear = [
        u for u, a in zip(clear, assessments(card, clear), strict=True) if a.status == "current"
    ]
    owing = [
        user.plus(Bill(TODAY, round(1000 * (user.limit or 10 + 10 * highest_balance(user))) + 1))
        for user in clear
    ]
    before, after = scores(card, clear), scores(card, owing)
    assert len(clear) >= 50
    assert (after <= (before - 50).clip(0)).all()


@pytest.mark.parametrize("terms", [7, 30, 90])
@pytest.mark.parametrize("sector", [None, "best"])
def test_7_evidence_is_earned(card, terms, sector):
    bills = [Bill(TODAY - terms - 20 * back, 1000, terms).paid() for back in range(20)]
    twenty, one = scores(card, [User(tuple(some), None, sector) for some in (bills, bills[:1])])
    assert twenty > one


def test_7_five_silent_years_make_a_newcomer(card):
    _, users = random_users(10)
    clear = [user for user in users if not any(bill.left for bill in user.bills)]
    newcomers = [replace(NEWCOMER, sector=user.sector) for user in clear]
    assert len(set(scores(card, clear))) > 10
    assert (scores(card, clear, TODAY + 5 * 365) == scores(card, newcomers)).all()


@pytest.mark.parametrize(
    ("bill", "cap", "status", "certain"),
    [
        (Bill(TODAY - 61, 11), 400, "overdue", True),
        (Bill(TODAY - 61, 1600, currency="JPY"), 400, "overdue", True),
        (Bill(TODAY - 121, 11), 300, "default", True),
        (Bill(TODAY - 400, 11).cleared_on(TODAY - 364, kind="write_off"), 300, "default", True),
        (Bill(TODAY - 211, 11).paid(91), 300, "default", False),
        (Bill(TODAY - 211, 11).cleared_on(TODAY - 90, kind="credit_note"), 300, "default", False),
    ],
    ids=["over 30", "in yen", "over 90", "written off", "probation", "credited"],
)
def test_8_arrears_cap_it(card, bill, cap, status, certain):
    _, users = random_users(11, 60)
    found = assessments(card, [user.plus(bill) for user in users])
    assert max(each.score for each in found) <= cap
    assert {each.status for each in found} <= {status, "default"}
    [alone] = assessments(card, [User((bill,))])
    assert (alone.status, alone.p_delinquent == 1) == (status, certain)


def test_the_score_is_the_chance_on_a_fixed_scale(card):
    found = assessments(card, random_users(12)[1])
    free = [
        each for each in found if each.status != "default" and 1e-4 < each.p_delinquent < 0.9999
    ]
    assert len(free) >= 20
    for each in free:
        points = 500 + 50 * np.log2((1 - each.p_delinquent) / each.p_delinquent)
        assert each.score == pytest.approx(np.clip(points, 0, 1000), abs=0.6)


def test_whoever_is_well_under_a_newcomer_has_a_reason(card):
    _, users = random_users(13, 400)
    newcomers = scores(card, [replace(NEWCOMER, sector=user.sector) for user in users])
    low = [
        a
        for a, mark in zip(assessments(card, users), newcomers, strict=True)
        if a.score <= mark - 50
    ]
    assert len(low) >= 20
    assert all(each.reasons for each in low)
