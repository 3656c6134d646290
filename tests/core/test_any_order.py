"""An account is a function of the set of its events."""

from random import Random
from unittest.mock import patch

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from duecast.core import account, history
from duecast.core.calendar import date_of
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.core.units import DAY_US
from tests.faults import checks
from tests.faults.books import user_events
from tests.faults.oracle import Expected, HistoryPredictor
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, conflict, draw, pay, repay, revised

LAST_DAY = 600


def final_run(events, restart_every):
    run = Harness(replay=False, predictor=HistoryPredictor())
    for index, event in enumerate(events):
        assert run.send(event) == []
        if index % restart_every == 0:
            run.restart()
    run.advance(LAST_DAY)
    return run


@settings(max_examples=300)
@given(st.integers(), st.sampled_from([1, 2, 128]), st.sampled_from([1, 3, 99]))
def test_every_order_and_repetition_gives_the_oracles_account(seed, recent, restart_every):
    rng = Random(seed)
    events = user_events(rng, "u", rng.choice([40, 200, 550]), rng.choice([1, 2, 4, 8]))
    assume(events)
    with patch.object(account, "FEWEST_SNAPSHOT_EVENTS", 99):
        in_order = final_run(sorted(events, key=lambda event: event.order), restart_every=99)
    shuffled = events + rng.choices(events, k=5)
    rng.shuffle(shuffled)
    expected = Expected(events, UTC_CALENDAR.zone, date_of(DAY_ZERO + LAST_DAY))
    with patch.object(history, "RECENT_EVENTS", recent):
        run = final_run(shuffled, restart_every)
        assert run.account().profile == in_order.account().profile
        checks.check_events(run.store, "u", UTC_CALENDAR, events, expected)
    checks.check_fields("the last update", run.latest(), expected.assessment())
    checks.check_money(run.latest(), expected)
    checks.check_outcomes(run.outcomes, expected)


@pytest.mark.parametrize("days_back", [1, 40, 400])
def test_what_a_late_event_costs_depends_on_its_reach_and_not_on_the_history(days_back):
    def work(days):
        run = Harness(replay=False)
        for start in range(-days, 0, 100):
            run.send(
                *(
                    e
                    for d in range(start, start + 100)
                    for e in (draw(f"t{d}", d), repay(f"t{d}", d + 0.5))
                )
            )
        run.restart()
        late = pay(-days_back, 5), revised(draw(f"t{-days_back}", -days_back), amount_e4=70_000)
        with (
            patch.object(
                CreditProfile, "apply", autospec=True, side_effect=CreditProfile.apply
            ) as folds,
            patch.object(run.store, "load_chunks", wraps=run.store.load_chunks) as loads,
        ):
            run.engine.cache.load(["u"])
            folds.reset_mock()
            run.send(*late)
        assert run.latest()["credit_balance"] == 0 < run.latest()["sequence"]
        return folds.call_count, sum(len(call.args[1]) for call in loads.call_args_list)

    for folded, chunks in (work(1000), work(5000)):
        assert folded <= 4 * (2 * days_back + 3 * history.RECENT_EVENTS)
        assert chunks <= 2 * days_back // history.RECENT_EVENTS + 4


def test_a_checkpoint_that_the_store_has_lost_or_replaced_only_costs_time(monkeypatch):
    monkeypatch.setattr(history, "RECENT_EVENTS", 4)
    events = [
        each for day in range(40) for each in (draw(f"t{day}", day), repay(f"t{day}", day + 0.5))
    ]
    run, whole = Harness(replay=False), Harness(replay=False)
    for event in events:
        run.send(event)
    run.restart()
    assert len(run.account().fold.checkpoints) > 3
    first = "(SELECT events FROM chunks WHERE chunk_id = x'00000000')"
    run.store._db.execute(f"UPDATE chunks SET events = {first} WHERE length(chunk_id) = 4")
    run.store._db.execute("DELETE FROM chunks WHERE chunk_id = x'00000002'")
    late = revised(events[61], amount_e4=10_000)
    run.send(late)
    whole.send(*events[:61], late, *events[62:])
    assert run.account().profile == whole.account().profile
    assert run.latest()["open_amount"] == 99


def test_a_late_transaction_is_predicted_from_before_its_creation():
    events = [draw("a", 0), repay("a", 40), draw("x", 50), draw("b", 51), repay("b", 170)]
    in_order, late = Harness(), Harness()
    in_order.send(*events)
    late.send(*events[:2], *events[3:], events[2])
    forecast = in_order.account().record.forecasts.find("x")
    assert forecast
    assert late.account().record.forecasts.find("x") == forecast


def test_an_account_loads_without_folding_and_still_knows_its_ids():
    run, events = Harness(), [draw("a", 0), draw("b", 1), repay("a", 2), draw("c", 3)]
    run.send(*events)
    run.restart()
    with patch.object(CreditProfile, "apply", side_effect=AssertionError("folded")):
        assert set(run.account().profile.debts) == {"b", "c"}
    assert run.send(*events, draw("a", 9)) == [conflict("transaction_id 'a'")]
    assert len(run.scores) == len(events)


def test_the_stored_account_stays_small_as_history_grows():
    run = Harness()
    for index in range(0, 5000, 50):
        day = index / 50
        run.send(*(draw(f"t{index + n:05}", day) for n in range(50)))
        run.send(*(repay(f"t{index + n:05}", day + 0.5) for n in range(50)))
    assert run.account().record.event_count == 10_000
    assert len(run.store.load(["u"])["u"]) < 47_000 + 6 * 10_000  # 6 bytes for each archived id


@given(st.permutations(range(12)))
def test_ids_do_not_change_what_the_model_sees(ids):
    def view(ids):
        events = []
        for n, name in enumerate(map(str, ids)):
            events.append(draw(name, n % 2, 10 + n, terms=n % 3, limit=None))
            if n < 8:
                events.append(repay(name, 10 + n % 2))
        run = Harness()
        run.send(*events)
        return delay_row(run.account().profile, (DAY_ZERO + 12) * DAY_US)

    assert view(ids) == view(range(12))
