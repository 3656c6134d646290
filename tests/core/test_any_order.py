"""An account is a function of the set of its events."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from duecast.core import account
from duecast.core.tokenizer import delay_row
from duecast.core.units import DAY_US
from duecast.state.accounts import full_history
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, draw, repay, reverse

days = st.sampled_from([0, 0.5, 1, 20, 31, 45, 130, 500])  # few, so that times collide
names = st.sampled_from("abcd")


@st.composite
def event_sets(pick):
    events = [
        draw(
            name,
            pick(days),
            pick(st.sampled_from([50, 100])),
            limit=pick(st.sampled_from([None, 400])),
            currency=pick(st.sampled_from(["EUR", "USD"])),
        )
        for name in sorted(pick(st.sets(names, min_size=1)))
    ]
    for index in range(pick(st.integers(0, 8))):
        kind = pick(st.sampled_from(["payment", "payment", "credit_note", "write_off"]))
        amount = pick(st.sampled_from([None, 25, 50]))
        events.append(repay(pick(names), pick(days), amount, kind, id=f"r{index}"))
        if pick(st.integers(0, 3)) == 0:
            events.append(reverse(events[-1], pick(days)))
    return events


def final_state(events, restart_every):
    run = Harness(replay=False)
    for index, event in enumerate(events):
        assert run.send(event) == []
        if index % restart_every == 0:
            run.restart()
    run.advance(600)
    stored, update = run.account(), run.latest()
    outcomes = {o["transaction_id"]: (o["outcome"], o["delay_days"]) for o in run.outcomes}
    figures = [update[name] for name in ("score", "open_amount", "days_past_due", "status")]
    return stored.profile, full_history(run.store, stored)[0], figures, outcomes


@settings(max_examples=300)
@given(event_sets(), st.data(), st.sampled_from([1, 2, 128]), st.sampled_from([1, 3, 99]))
def test_every_order_and_repetition_gives_the_same_account(events, data, recent, restart_every):
    with patch.object(account, "FEWEST_SNAPSHOT_EVENTS", 99):
        expected = final_state(sorted(events, key=lambda event: event.order), restart_every=99)
    repeats = data.draw(st.lists(st.sampled_from(events), max_size=5))
    with patch.object(account, "RECENT_EVENTS", recent):
        assert final_state(data.draw(st.permutations(events + repeats)), restart_every) == expected


def test_a_late_transaction_is_predicted_from_before_its_creation():
    history = [draw("a", 0), repay("a", 40), draw("x", 50), draw("b", 51), repay("b", 170)]
    in_order, late = Harness(), Harness()
    in_order.send(*history)
    late.send(*history[:2], *history[3:], history[2])
    forecast = in_order.account().record.forecasts.find("x")
    assert forecast
    assert late.account().record.forecasts.find("x") == forecast


def test_an_account_loads_without_folding_and_still_knows_its_ids():
    run, events = Harness(), [draw("a", 0), draw("b", 1), repay("a", 2), draw("c", 3)]
    run.send(*events)
    run.restart()
    with patch.object(account.CreditProfile, "apply", side_effect=AssertionError("folded")):
        assert set(run.account().profile.debts) == {"b", "c"}
    assert run.send(*events, draw("a", 9)) == ["transaction_id 'a' is known with different content"]
    assert len(run.scores) == len(events)


def test_the_stored_account_stays_small_as_history_grows():
    run = Harness()
    for index in range(0, 5000, 50):
        day = index / 50
        run.send(*(draw(f"t{index + n:05}", day) for n in range(50)))
        run.send(*(repay(f"t{index + n:05}", day + 0.5) for n in range(50)))
    assert run.account().record.event_count == 10_000
    assert len(run.store.load(["u"])["u"]) < 47_000 + 4 * 10_000  # 4 bytes for each archived id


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
