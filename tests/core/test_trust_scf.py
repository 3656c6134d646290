"""The paper's score against values worked out from the paper's equations and our stated rules."""

from decimal import Decimal

import pytest

from duecast.core.trust_scf import NEWCOMER_RISK, score_of
from tests.support.engine import Harness
from tests.support.events import draw, repay


def yeo_johnson(x, power=10):
    return ((x + 1) ** power - 1) / power


@pytest.mark.parametrize("risk", [0, 0.001, 0.02, 0.1, 0.25, 0.5, 0.9, 1, 1.7])
def test_score_is_equations_14_to_17(risk):
    raw = 1 - min(risk, 1)
    final = (yeo_johnson(raw) - yeo_johnson(0)) / (yeo_johnson(1) - yeo_johnson(0))
    assert score_of(risk) == round(1000 * final)


def test_worked_values():
    assert [score_of(risk) for risk in (0, 0.1, 0.5, 1)] == [1000, 598, 55, 0]
    assert score_of(NEWCOMER_RISK) == 500


def test_potential_risk_is_the_area_under_the_delay_curve():
    run = Harness()
    run.send(draw("a", 0), repay("a", 10))
    # The curve is 9 u^2, whose integral over 0..1 is 3 days.
    assert run.latest()["potential_risk"] == pytest.approx(3 / 180, abs=1e-7)
    assert run.latest()["trust_scf_score"] == 920


def test_actual_risk_is_equation_13_on_the_unpaid_part():
    run = Harness()
    run.send(draw("a", 0, 400), draw("b", 10, 200), draw("c", 45, 900), repay("a", 46, 100))
    run.advance(50)
    assert run.latest()["actual_risk"] == pytest.approx((0.3 * 20 + 0.2 * 10) / 180)
    assert run.latest()["open_amount"] == Decimal(1400)
    assert (run.latest()["days_past_due"], run.latest()["status"]) == (20, "overdue")


def test_open_delay_stops_counting_at_180_days():
    run = Harness()
    run.send(draw("a", 0, 100))
    run.advance(400)
    assert run.latest()["actual_risk"] == pytest.approx(0.1)
    assert run.latest()["days_past_due"] == 370


def test_a_large_draw_within_its_terms_costs_nothing():
    run = Harness()
    run.send(draw("a", 0, 800, terms=60), draw("b", 59, 1))
    assert (run.latest()["trust_scf_score"], run.latest()["thin_file"]) == (500, True)


def test_with_no_due_date_delay_counts_from_creation():
    run = Harness()
    run.send(draw("a", 0, terms=None), repay("a", 12))
    assert run.outcomes[0]["delay_days"] == 12


def test_default_caps_the_score_after_90_days():
    run = Harness()
    run.send(draw("a", 0), repay("a", 1), draw("b", 2, 20, terms=8))
    run.advance(100)
    assert (run.latest()["status"], run.latest()["trust_scf_score"]) == (
        "overdue",
        score_of(3 / 180 + 0.01),
    )
    run.advance(101)
    assert (run.latest()["status"], run.latest()["trust_scf_score"]) == ("default", 300)


@pytest.mark.parametrize(
    ("events", "utilization"),
    [
        ([draw("x", 0, 250, limit=1000)], 0.25),
        ([draw("a", 0, limit=1000), draw("x", 1, 250, limit=500)], 0.5),
        ([draw("x", 0, 250, limit=0)], 1),
        ([draw("x", 0, 2500, limit=1000)], 1),
        ([draw("x", 0, 70, limit=None)], 1),
        ([draw("a", 0, 300, limit=None), draw("x", 1, 100, limit=None)], 0.25),
        ([draw("a", 0, 500, limit=None), repay("a", 1), draw("x", 2, 100, limit=None)], 0.2),
        ([draw("a", 0, 300, limit=None), draw("x", 1, 100, limit=None, currency="USD")], 1),
    ],
    ids=["limit", "changed", "zero", "exceeded", "first", "balance", "peak", "other currency"],
)
def test_utilization(events, utilization):
    run = Harness()
    run.send(*events)
    assert run.account().profile.debts["x"].utilization == pytest.approx(utilization)
