import pytest
from msgspec import msgpack

from duecast.core.warnings import Thresholds, WarningState
from tests.support.engine import Harness
from tests.support.events import at, draw, repay

LIMITS = Thresholds((5, 30, 60, 90), 100, 30, 0.3, 0.4)


@pytest.fixture
def run():
    return Harness(warnings=LIMITS)


def test_each_overdue_threshold_is_raised_once_and_cleared_once(run):
    run.send(draw("a", 0))
    run.advance(200)
    raised = [w for w in run.warnings if w["kind"] == "past_due"]
    assert [(w["as_of"], w["severity"]) for w in raised] == [
        (at(36), "low"),
        (at(61), "medium"),
        (at(91), "high"),
        (at(121), "critical"),
    ]
    assert {w["transaction_id"] for w in raised} == {"a"}
    run.send(repay("a", 201))
    cleared = [w for w in run.warnings if w["state"] == "cleared" and w["kind"] == "past_due"]
    assert [w["warning_id"] for w in cleared] == [w["warning_id"] for w in raised]


def test_a_condition_that_returns_is_a_new_warning(run):
    run.send(draw("a", 0), repay("a", 40), draw("b", 50), repay("b", 90))
    warnings = [w for w in run.warnings if w["kind"] == "past_due"]
    assert [w["state"] for w in warnings] == ["raised", "cleared"] * 2
    assert len({w["id"] for w in warnings}) == 4


def test_thresholds_are_settings():
    run = Harness(warnings=Thresholds(past_due_days=(1,)))
    run.send(draw("a", 0))
    run.advance(100)
    assert run.warned("past_due") == [("past_due_1", "raised")]


def test_a_score_drop_is_raised_once_and_cleared_on_recovery(run):
    run.send(draw("a", 0), repay("a", 1), draw("b", 2, 900, terms=8))
    run.advance(25)
    assert run.warned("score_drop") == [("score_drop", "raised")]
    assert "score_drop" in run.latest()["active_warnings"]
    run.send(repay("b", 26), draw("c", 26, 900), repay("c", 56))
    assert run.warned("score_drop")[1:] == [("score_drop", "cleared")]


def test_highs_of_the_papers_score_raise_no_drop():
    stored_by_0_1_0 = msgpack.decode(msgpack.encode([{}, {}, [[990, 7]]]), type=WarningState)
    assert stored_by_0_1_0.score(700, 8, LIMITS) == []
    assert [each.state for each in stored_by_0_1_0.score(600, 9, LIMITS)] == ["raised"]


def test_a_drop_from_a_score_that_stood_through_a_long_silence(run):
    run.send(
        draw("a", 0), repay("a", 1), draw("b", 2, terms=300), repay("b", 200, kind="write_off")
    )
    assert run.warned("score_drop") == [("score_drop", "raised")]


def test_likely_late_stands_until_every_flagged_transaction_closes(run):
    run.send(draw("a", 0), repay("a", 100), draw("b", 101), draw("c", 102), repay("b", 103))
    assert run.warned("likely_late") == [("likely_late", "raised")]
    run.send(repay("c", 104))
    assert run.warned("likely_late")[1:] == [("likely_late", "cleared")]


def test_high_utilization_needs_a_habit_to_compare_with(run):
    run.send(draw("first", 0, 10, user="new"), draw("big", 1, 900, user="new"))
    run.send(*(draw(f"t{day}", day, 100) for day in range(1, 7)))
    assert run.warned() == []
    run.send(draw("big", 8, 900), repay("big", 9))
    assert run.warned("high_utilization") == [
        ("high_utilization", "raised"),
        ("high_utilization", "cleared"),
    ]
