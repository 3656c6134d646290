from duecast.engine.engine import PartitionEvents
from duecast.engine.estimates import assess_profiles
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, at, draw, repay


def test_the_clock_rescores_only_overdue_users_and_survives_restarts():
    run = Harness(replay=False)
    run.send(draw("a", 0, user="late"), draw("a", 0, user="paid"), repay("a", 9, user="paid"))
    run.send(draw("a", 0, terms=300, user="not due"))
    for day in range(10, 40):
        run.restart()
        run.advance(day)
    ticks = [(s["user_id"], s["as_of"]) for s in run.scores if s["cause"] == "clock"]
    assert ticks == [("late", at(day)) for day in range(31, 40)]
    assert run.warned("past_due") == [("past_due_5", "raised")]


def test_a_live_clock_that_fell_behind_goes_straight_to_today():
    run = Harness(replay=False)
    run.send(draw("a", 0))
    run.advance(70)
    assert [s["days_past_due"] for s in run.scores] == [0, 40]
    assert run.warned("past_due") == [("past_due_5", "raised"), ("past_due_30", "raised")]


def test_overdue_warnings_wait_for_the_clock_while_repayments_lag():
    run = Harness(replay=False)
    run.advance(1)
    for user in ("paid", "late"):
        run.send(draw("a", 1, user=user), draw("b", 50, user=user), repayments_waiting=True)
    assert run.warned("past_due") == []
    run.send(repay("a", 20, user="paid"))
    run.advance(50)
    assert [w["user_id"] for w in run.warnings if w["kind"] == "past_due"] == ["late"]


def test_one_far_off_event_does_not_move_a_replays_clock():
    run = Harness()
    run.send(draw("a", 0), draw("b", 1), draw("x", 900, user="odd"), draw("c", 2))
    assert (run.latest()["as_of"], run.warnings) == (at(2), [])


def test_a_replays_clock_crosses_a_real_gap():
    run = Harness()
    run.send(draw("a", 0), draw("b", 1), draw("x", 900, user="v"), draw("y", 901, user="w"))
    assert run.latest()["days_past_due"] == 871


def test_a_warning_held_back_today_is_raised_when_repayments_catch_up():
    run = Harness(replay=False)
    run.advance(50)
    run.send(draw("a", 1, user="paid"), draw("a", 1, user="late"), repayments_waiting=True)
    run.send(repay("a", 20, user="paid"))
    assert run.warned("past_due") == []
    run.wait()
    assert [w["user_id"] for w in run.warnings if w["kind"] == "past_due"] == ["late"]


def test_a_backlog_sets_one_alarm_for_a_user_and_it_rings():
    run = Harness(replay=False)
    events = [draw(str(day), day, terms=3) for day in range(0, 50, 5)]
    run.engine.process([PartitionEvents(0, events)], today=DAY_ZERO + 100)
    run.restart()
    assert run.store.alarm_days(0) == {0, DAY_ZERO + 100}  # the first is for whoever takes over
    run.advance(100)
    assert run.latest()["days_past_due"] == 97


def test_a_held_warning_of_a_user_who_is_ahead_of_the_clock_waits_for_their_day():
    run = Harness(replay=False)
    run.advance(50)
    run.send(draw("a", 1), repayments_waiting=True)
    run.send(draw("b", 51))
    run.wait()
    assert [s["cause"] for s in run.scores] == ["transaction", "transaction"]
    run.advance(51)
    assert run.warned("past_due") == [("past_due_5", "raised")]


def test_a_silent_user_is_scored_every_90_days_until_nothing_is_left_to_fade():
    run = Harness()
    run.send(draw("a", 0, 5000), repay("a", 30))
    run.restart()
    run.advance(4000)
    ticks = [update for update in run.scores if update["cause"] == "clock"]
    assert [tick["as_of"] for tick in ticks] == [at(30 + 90 * n) for n in range(1, 22)]
    assert ticks[0]["score"] > ticks[-1]["score"]
    [later] = assess_profiles([("u", run.account().profile)], run.predictor, DAY_ZERO + 9000)
    assert later.score == ticks[-1]["score"]


def test_the_end_of_probation_is_published_on_its_day():
    run = Harness()
    run.send(draw("a", 0, 500), repay("a", 130), draw("b", 150, 5), repay("b", 151))
    run.advance(220)
    assert run.latest()["status"] == "default"
    run.advance(230)
    assert (run.latest()["as_of"], run.latest()["status"]) == (at(221), "current")
