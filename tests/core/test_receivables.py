"""Money on account, corrections, extensions, disputes, limits and instalments."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from duecast.core.units import DAY_US
from duecast.errors import InvalidEventError
from tests.support.engine import Harness
from tests.support.events import amend, draw, pay, repay, reverse, revised


@pytest.fixture
def run():
    return Harness()


def figures(run, *names):
    return tuple(run.latest()[name] for name in names or ("open_amount", "credit_balance"))


def outcomes(run):
    in_turn = sorted(run.outcomes, key=lambda outcome: outcome["sequence"])
    return {each["transaction_id"]: (each["outcome"], each["delay_days"]) for each in in_turn}


def same_score(run, *events, day):
    other = Harness()
    other.send(*events)
    for each in (run, other):
        each.advance(day)
        each.send(draw("probe", day))
    names = "score", "trust_scf_score", "status", "open_amount", "reasons"
    return figures(run, *names) == figures(other, *names)


def test_a_payment_on_account_pays_the_earliest_due_first(run):
    run.send(draw("later", 0, terms=60), draw("sooner", 1, terms=10), pay(15, 130))
    assert (figures(run), outcomes(run)) == ((70, 0), {"sooner": ("settled", 4)})


def test_an_overpayment_pays_the_next_debt_and_its_rest_a_later_one(run):
    run.send(draw("a", 0), draw("b", 1), repay("a", 5, 250))
    assert figures(run) == (0, 50)
    run.send(draw("c", 9))
    assert figures(run) == (50, 0)


def test_a_prepayment_pays_a_loans_first_instalment(run):
    run.send(pay(0, 100), draw("1", 5, terms=60), draw("2", 5, terms=30))
    assert outcomes(run)["2"] == ("settled", 0)
    assert list(run.account().profile.debts) == ["1"]


def test_one_payment_for_several_debts_and_its_reversal(run):
    payment = pay(20, 230, allocations={"b": Decimal(100), "c": Decimal(100)})
    run.send(draw("a", 0), draw("b", 1), draw("c", 2), payment)
    assert run.account().profile.debts["a"].unpaid_e4 == 700_000
    run.send(reverse(payment, 22))
    assert figures(run) == (300, 0)
    assert outcomes(run) == dict.fromkeys("bc", ("retracted", None))


def test_money_in_another_currency_pays_nothing(run):
    run.send(draw("a", 0), replace(repay("a", 5, 100), currency="USD"))
    assert figures(run, "open_amount", "other_credit_balances") == (100, {"USD": 100})


def test_a_recovery_years_after_a_write_off_is_no_credit(run):
    run.send(draw("a", 0), repay("a", 60, kind="write_off"), draw("b", 800), repay("a", 801, 100))
    assert figures(run) == (100, 0)


def test_a_payment_for_an_unknown_debt_counts_is_reported_and_goes_to_it_if_it_comes(run):
    run.send(draw("a", 0), repay("b", 10, 100))
    assert (figures(run), run.warned()) == ((0, 0), [])
    run.wait()
    assert run.warned() == [("unknown_debt_b", "raised")]
    assert run.latest()["active_warnings"] == ["unknown_debt_b"]
    assert run.scores[-1]["sequence"] > run.scores[-2]["sequence"]
    run.send(draw("b", 8))
    assert run.warned()[1:] == [("unknown_debt_b", "cleared")]
    assert outcomes(run) == {"a": ("retracted", None), "b": ("settled", 0)}


def test_a_debt_that_follows_its_payment_at_once_is_not_reported(run):
    run.send(repay("b", 10, 100), draw("b", 8))
    run.wait()
    run.advance(20)
    assert run.warned() == []


@pytest.mark.parametrize("replay", [True, False])
def test_a_reversal_and_its_replacement_raise_nothing(replay):
    run, wrong = Harness(replay), repay("a", 29, 100)
    run.advance(0)
    run.send(draw("a", 0), wrong)
    run.advance(200)
    run.send(reverse(wrong, 200))
    run.wait(5)
    run.send(draw("meanwhile", 200), repay("a", 28, 100, id="right"))
    run.wait()
    run.advance(202)
    assert (run.warned(), outcomes(run)) == ([], {"a": ("settled", 0)})


def test_a_reversal_alone_warns_even_if_the_worker_restarts(run):
    payment = repay("a", 29)
    run.send(draw("a", 0), payment, reverse(payment, 70))
    run.restart()
    run.advance(71)
    assert ("past_due_30", "raised") in run.warned()


def test_a_void_debt_never_was(run):
    paid = draw("a", 0), repay("a", 30)
    run.send(paid[0], void := draw("b", 1), paid[1])
    run.advance(200)
    assert figures(run, "status") == ("default",)
    run.send(revised(void, void=True))
    assert figures(run, "status", "cause", "active_warnings") == ("current", "correction", [])
    assert outcomes(run)["b"] == ("cancelled", None)
    assert same_score(run, *paid, day=200)


def test_the_highest_revision_stands_whenever_it_comes(run):
    first = repay("a", 70)
    second, third = revised(first, amount_e4=10_000), replace(repay("a", 31), revision=7)
    run.send(draw("a", 0), first, third, second)
    assert outcomes(run) == {"a": ("settled", 1)}
    assert same_score(run, draw("a", 0), repay("a", 31), day=80)


def test_a_corrected_amount_restates_the_outcome_and_keeps_the_forecast(run):
    run.send(debt := draw("a", 0), repay("a", 30), revised(debt, amount_e4=900_000))
    first, restated = run.outcomes
    assert (restated["amount"], restated["predicted_delay"]) == (90, first["predicted_delay"])
    assert restated["sequence"] > first["sequence"]


def test_an_extension_ends_the_arrears_and_keeps_the_days(run):
    run.send(draw("a", 0), amend("extension", "a", 70, due=120))
    assert figures(run, "days_past_due", "status") == (0, "current")
    assert "by 40 days" in str(run.latest()["reasons"])
    run.advance(123)
    assert figures(run, "days_past_due") == (3,)
    run.send(repay("a", 123))
    assert outcomes(run) == {"a": ("settled", 40)}


def test_an_extension_of_a_default_starts_its_probation(run):
    run.send(draw("a", 0), amend("extension", "a", 130, due=400))
    run.advance(220)
    assert figures(run, "days_past_due", "status") == (0, "default")
    run.advance(221)
    assert figures(run, "status") == ("current",)


@pytest.mark.parametrize(
    ("ending", "day", "days_late"),
    [(None, 130, 10), (None, 135, 15), ("dispute_ended", 80, 30), ("dispute_lost", 80, 50)],
)
def test_up_to_90_days_in_dispute_are_not_late_unless_it_is_lost(run, ending, day, days_late):
    run.send(draw("a", 0), amend("dispute", "a", 40), *[amend(ending, "a", 60)] if ending else [])
    run.advance(day)
    assert figures(run, "days_past_due", "open_amount") == (days_late, 100)
    run.send(repay("a", day))
    assert outcomes(run) == {"a": ("settled", days_late)}


def test_a_second_dispute_gets_only_the_days_that_are_left(run):
    run.send(draw("a", 0), amend("dispute", "a", 30), amend("dispute_ended", "a", 110))
    run.send(amend("dispute", "a", 111))
    run.advance(130)
    assert figures(run, "days_past_due") == (10,)


def test_the_undisputed_part_goes_on_ageing(run):
    run.send(draw("a", 0), amend("dispute", "a", 20, 30))
    run.advance(50)
    assert "70 EUR is 20 days past due" in str(run.latest()["reasons"])
    run.send(pay(50, 70))
    assert figures(run, "days_past_due", "open_amount") == (0, 30)


def test_a_limit_holds_from_then_on_with_no_transaction(run):
    run.send(draw("a", 0, 900, limit=1000))
    before = run.latest()["score"]
    run.send(amend("limit", None, 1, 500, currency="EUR"))
    assert run.latest()["score"] <= before - 50
    run.send(draw("b", 2, 100, limit=None))
    assert [debt.utilization for debt in run.account().profile.debts.values()] == [0.9, 0.2]


def test_an_instalments_utilization_is_that_of_its_loan(run):
    parts = (draw(str(n), 0, 200, terms=30 * n) for n in (1, 2, 3))
    run.send(*(replace(each, loan_amount_e4=6_000_000) for each in parts))
    assert [debt.utilization for debt in run.account().profile.debts.values()] == [0.6] * 3


def test_a_payment_on_no_known_day_earns_nothing_and_keeps_what_was_seen(run):
    run.send(draw("a", 0), replace(repay("a", 50), undated=True))
    assert outcomes(run) == {"a": ("cancelled", None)}
    assert same_score(run, draw("a", 0), repay("a", 50, kind="credit_note"), day=60)


def test_a_late_event_is_dated_by_when_it_came(run):
    run.send(draw("a", 0), draw("b", 50), backdated := repay("a", 29), draw("c", 50))
    recorded = [event.recorded_at_us for event in run.account().history.recent_events()]
    assert recorded == [None, None, backdated.at_us + 21 * DAY_US, None]
    assert run.send(repay("a", 29)) == []


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: pay(1, 5, allocations={"a": Decimal(6)}), "more than the amount"),
        (lambda: pay(1, 5, revision=-1), "revision must be"),
        (lambda: amend("extension", "a", 1), "needs due_at"),
        (lambda: amend("dispute", None, 1), "transaction_id is empty"),
        (lambda: amend("limit", None, 1, 5), "currency must be"),
        (lambda: amend("dispute_lost", "a", 1, 5), "only a dispute or a limit"),
    ],
)
def test_what_makes_no_sense_is_refused(make, reason):
    with pytest.raises(InvalidEventError, match=reason):
        make()
