from itertools import permutations

import numpy as np
import pytest

from duecast.core.gaps import Gap, GapNotice
from duecast.core.units import micros_of
from duecast.engine.estimates import assess_profiles
from duecast.engine.outputs import as_outputs
from duecast.errors import DuecastError
from duecast.ledger.events import events_in_order
from duecast.ledger.profiles import ledger_profiles
from duecast.ledger.simulate import simulate_book
from duecast.state.format import encode_erasure
from tests.support.engine import FormulaPredictor, Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, at, draw, repay


def test_a_model_that_returns_nan_publishes_nothing():
    class Broken(FormulaPredictor):
        def predict(self, batches):
            return [delays * np.nan for delays in super().predict(batches)]

    run = Harness(predictor=Broken())
    with pytest.raises(DuecastError, match="not a number"):
        run.send(draw("a", 0))
    assert run.scores == []


def test_batching_and_a_small_cache_change_no_output():
    events = list(events_in_order(simulate_book(400, seed=3, days=120, mean_transactions=4)))
    whole, cramped = Harness(), Harness(cache_megabytes=1, batch_records=7)
    whole.send(*events)
    for start in range(0, len(events), 50):
        cramped.send(*events[start : start + 50])
    assert len(cramped.engine.cache.accounts) < 400
    for update in (*cramped.scores, *whole.scores):
        update["potential_risk"] = round(update["potential_risk"], 9)  # sums differ by batch shape
    for run in (whole, cramped):
        run.warnings.sort(key=lambda warning: warning["user_id"])  # only a user's own are in order
    assert cramped.outputs == whole.outputs


def test_scoring_a_ledger_gives_what_the_stream_last_said(small_model, monkeypatch):
    from duecast.inference.local import LocalPredictor

    ledger, predictor = simulate_book(100, seed=4), LocalPredictor(small_model)
    events = list(events_in_order(ledger))
    day = UTC_CALENDAR.day_at(events[-1].at_us) + 10
    run = Harness(predictor=predictor)
    run.send(*events)
    run.advance(day - DAY_ZERO)
    latest = {update["user_id"]: update for update in run.scores}
    monkeypatch.setattr("duecast.ledger.profiles.SHARD_ROWS", 500)
    books = ledger_profiles(ledger, UTC_CALENDAR.start(day + 1), UTC_CALENDAR)
    rows = as_outputs(assess_profiles(list(books), predictor, day))
    assert len(rows) == 100
    for row in rows:
        streamed = latest[row["user_id"]]
        for name in ("potential_risk", "actual_risk", "p_late_30"):
            assert row[name] == pytest.approx(streamed[name], abs=1e-5)
        for name in ("open_amount", "days_past_due", "status", "thin_file"):
            assert row[name] == streamed[name]


def test_an_erased_user_is_not_brought_back_by_a_replay():
    run = Harness()
    run.send(draw("a", 0), repay("a", 1))
    run.store.erase("u", encode_erasure(micros_of(at(5))))
    run.engine.notice_erasure("u")
    assert run.send(draw("a", 0), draw("new", 6)) == ["the user was erased"]
    assert run.scores[2:] == [{"user_id": "u", "erased": True}]
    assert run.account().record.recent_events.count == 0


def test_the_last_sequence_does_not_depend_on_where_refusals_fell_among_the_events():
    def notice(letter, gap):
        return GapNotice("u", 0, letter, gap)

    steps = [notice("a", Gap()), notice("a", None), notice("b", Gap()), draw("t", 0), draw("s", 0)]
    last = set()
    for order in permutations(steps):
        if order.index(steps[0]) < order.index(steps[1]):
            (run := Harness()).send(*order)
            last.add((run.scores[-1]["sequence"], run.scores[-1]["incomplete"]))
    assert [incomplete for _, incomplete in last] == [True]
