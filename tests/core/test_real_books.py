"""Cases that real books bring."""

from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from duecast.core import account
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.core.tokens import SETTLED_WINDOW, Token
from duecast.models.delay.inputs import stack_delay_rows
from duecast.schemas.records import Repayment, Transaction
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, conflict, draw, repay, reverse


@pytest.fixture
def run():
    return Harness()


def results(run, name="a"):
    return [(o["outcome"], o["delay_days"]) for o in run.outcomes if o["transaction_id"] == name]


def with_years_of_history(run, first_payment):
    """Debt "a" is settled 3 days late, and then buried in the archive."""
    run.send(draw("a", 0), first_payment)
    for index in range(400):
        run.send(draw(f"t{index}", 40 + 3 * index), repay(f"t{index}", 41 + 3 * index))
    run.restart()
    assert draw("a", 0) not in run.account().history.recent_events()


def test_partial_payments_settle_with_the_last(run):
    run.send(draw("a", 0), repay("a", 20, 60, id="1"))
    assert (run.latest()["open_amount"], results(run)) == (40, [])
    run.send(repay("a", 34, 40, id="2"))
    assert (run.latest()["open_amount"], results(run)) == (0, [("settled", 4)])


def test_a_credit_note_alone_cancels_and_is_no_evidence_of_paying(run):
    run.send(draw("a", 0), repay("a", 50, kind="credit_note"))
    assert results(run) == [("cancelled", None)]
    assert (run.latest()["thin_file"], run.latest()["trust_scf_score"]) == (True, 500)


def test_a_credit_note_for_the_rest_dates_the_settlement_at_the_payment(run):
    run.send(draw("a", 0), repay("a", 30, 80), repay("a", 50, 20, kind="credit_note"))
    assert results(run) == [("settled", 0)]


@pytest.mark.parametrize("paid_on", [5, -3], ids=["arrives first", "dated first"])
def test_a_repayment_before_its_transaction(run, paid_on):
    run.send(repay("a", paid_on))
    run.restart()
    run.send(draw("a", 0))
    assert (run.latest()["open_amount"], results(run)) == (0, [("settled", 0)])
    assert run.outcomes[0]["predicted_delay"] is not None


def test_a_repayment_in_full_of_a_transaction_that_never_comes_pays_nothing(run):
    run.send(draw("a", 0), repay("ghost", 1))
    run.advance(20)
    assert (run.latest()["open_amount"], run.latest()["trust_scf_score"], run.outcomes) == (
        100,
        500,
        [],
    )


def test_a_duplicate_or_a_conflict_years_later(run):
    with_years_of_history(run, repay("a", 33))
    published = len(run.scores)
    assert run.send(draw("a", 0), repay("a", 33)) == []
    assert run.send(draw("a", 2000), repay("t399", 2000, id="a/payment")) == [
        conflict("transaction_id 'a'"),
        conflict("repayment_id 'a/payment'"),
    ]
    assert {update["cause"] for update in run.scores[published:]} <= {"clock"}


def test_a_reversal_years_later_reopens_the_debt_and_keeps_its_forecast(run):
    payment = repay("a", 33)
    with_years_of_history(run, payment)
    run.send(reverse(payment, 1300))
    assert (run.latest()["days_past_due"], run.latest()["status"]) == (1270, "default")
    run.restart()
    run.send(repay("a", 1301, id="again"))
    assert results(run) == [("settled", 3), ("unpaid", 180), ("settled", 180)]
    assert run.outcomes[-1]["predicted_delay"] == run.outcomes[0]["predicted_delay"] is not None


def test_a_reversal_after_full_repayment_retracts_the_outcome(run):
    payment = repay("a", 25)
    run.send(draw("a", 0), payment, reverse(payment, 40))
    assert results(run) == [("settled", 0), ("retracted", None)]
    assert (run.latest()["days_past_due"], run.latest()["open_amount"]) == (10, 100)
    assert run.latest()["thin_file"]
    run.wait()
    assert run.warned("past_due") == [("past_due_5", "raised")]


def test_a_debt_that_never_settles_has_an_outcome(run):
    run.send(draw("a", 0))
    run.advance(1000)
    assert results(run) == [("unpaid", 91), ("unpaid", 180)]


@pytest.mark.parametrize("amount", [20, 900])
@pytest.mark.parametrize("part", [None, 10])
@pytest.mark.parametrize("day", [20, 70, 150, 400])
def test_a_write_off_never_raises_the_papers_score(small_model, amount, part, day):
    from duecast.inference.local import LocalPredictor

    run = Harness(predictor=LocalPredictor(small_model))
    run.send(draw("old", 0), repay("old", 5), draw("a", 10, amount))
    run.advance(day)
    before = run.latest()["trust_scf_score"]
    run.send(repay("a", day + 0.5, part, kind="write_off"))
    assert run.latest()["trust_scf_score"] <= min(before, 300)


def test_a_write_off_counts_for_a_year(run):
    run.send(draw("a", 0, 200), repay("a", 60, kind="write_off"))
    assert results(run) == [("written_off", 180)]
    assert (run.latest()["actual_risk"], run.latest()["open_amount"]) == (0.2, 0)
    assert ("past_due_5", "cleared") not in run.warned()
    run.advance(424)
    assert run.latest()["status"] == "default"
    run.advance(425)
    assert (run.latest()["status"], run.latest()["actual_risk"]) == ("current", 0)


def test_a_recovery_lowers_the_risk_but_the_default_stands(run):
    run.send(draw("a", 0, 200), repay("a", 60, kind="write_off"), repay("a", 90, 150, id="1"))
    assert run.latest()["actual_risk"] == pytest.approx(0.05)
    run.send(repay("a", 95, id="2"))
    assert (run.latest()["actual_risk"], run.latest()["status"]) == (0, "default")
    assert results(run) == [("written_off", 180)]


@pytest.mark.parametrize(("paid", "warned"), [("99.99", False), ("99.00", True)])
def test_one_cent_left_is_not_a_debt(run, paid, warned):
    run.send(draw("a", 0), repay("a", 29, paid))
    run.advance(60)
    assert bool(run.warned("past_due")) == warned


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Pacific/Auckland", "Asia/Kolkata"])
def test_payment_on_the_due_day_in_the_lenders_zone_is_on_time(zone):
    run, local = Harness(zone=zone), ZoneInfo(zone)
    created, due = datetime(2024, 3, 1, tzinfo=local), datetime(2024, 3, 31, tzinfo=local)
    run.send(*(Transaction(name, "u", created, Decimal(5), "EUR", due).to_event() for name in "ab"))
    run.send(Repayment("1", "a", "u", datetime(2024, 3, 31, 23, 59, tzinfo=local)).to_event())
    assert run.latest()["status"] == "current"
    run.send(Repayment("2", "b", "u", datetime(2024, 4, 1, 0, 1, tzinfo=local)).to_event())
    assert results(run) + results(run, "b") == [("settled", 0), ("settled", 1)]


def test_a_second_currency_is_never_summed_with_the_first(run):
    run.send(draw("a", 0, 100), draw("b", 1, 50_000, currency="JPY"))
    update = run.latest()
    assert (update["open_amount"], update["currency"]) == (100, "EUR")
    assert update["other_open_amounts"] == {"JPY": 50_000}


def test_past_the_limit_of_open_transactions_only_new_ones_are_refused(run, monkeypatch):
    monkeypatch.setattr(account, "MAX_OPEN_TRANSACTIONS", 3)
    refusals = run.send(*(draw(name, 0) for name in "abcd"), repay("a", 1), draw("e", 2))
    assert refusals == ["the user has no room for more than 3 open transactions"]
    assert run.account().profile.debts.keys() == {"b", "c", "e"}


def test_more_debts_than_the_window_settled_at_once_give_one_view_whatever_their_ids():
    def view(names):
        book = CreditProfile()
        events = [draw(name, day, 10 + day) for day, name in enumerate(names)]
        events += [repay(name, 100) for name in names]
        for event in sorted(events, key=lambda event: event.order):
            book.apply(event, UTC_CALENDAR)
        return delay_row(book, book.local_us)

    names = [f"t{number:02}" for number in range(70)]
    assert view(names) == view(names[::-1])
    created = stack_delay_rows([view(names)]).tokens[0, :, Token.CREATED]
    assert (created - DAY_ZERO).tolist() == list(range(70 - SETTLED_WINDOW, 70))
