import numpy as np
import pytest

from duecast.config import Settings
from duecast.core.account import Record
from duecast.embedded import final_scores
from duecast.engine.outputs import as_outputs
from duecast.engine.stored import record_from, to_stored
from duecast.errors import DuecastError, UnavailableError
from duecast.ledger.books import ledger_books
from duecast.ledger.events import ledger_events
from duecast.ledger.simulate import simulate_book
from tests.support.engine import FormulaPredictor, Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, at, draw, repay


def fail(*_):
    raise UnavailableError("down")


@pytest.mark.parametrize("port", ["confirm", "save"])
def test_nothing_is_committed_when_a_step_before_it_fails(monkeypatch, port):
    run, committed = Harness(), []
    run.send(draw("a", 0))
    monkeypatch.setattr(run.store if port == "save" else run.engine._publisher, port, fail)
    with pytest.raises(UnavailableError):
        run.engine.checkpoint(lambda: committed.append(True))
    assert (committed, run.store.load(["u"])) == ([], {})


def test_a_model_that_returns_nan_publishes_nothing():
    class Broken(FormulaPredictor):
        def predict(self, batches):
            return [delays * np.nan for delays in super().predict(batches)]

    run = Harness(predictor=Broken())
    with pytest.raises(DuecastError, match="not a number"):
        run.send(draw("a", 0))
    assert run.scores == []


def test_batching_and_a_small_cache_change_no_output():
    events = list(ledger_events(simulate_book(400, seed=3, days=120, mean_transactions=4)))
    whole, cramped = Harness(), Harness(cache_megabytes=1, batch_records=7)
    whole.send(*events)
    for start in range(0, len(events), 50):
        cramped.send(*events[start : start + 50])
    assert len(cramped.engine.cache.accounts) < 400
    for update in (*cramped.scores, *whole.scores):
        update["potential_risk"] = round(update["potential_risk"], 9)  # sums differ by batch shape
    assert cramped.outputs == whole.outputs


def test_scoring_a_ledger_gives_what_the_stream_last_said(small_model, monkeypatch):
    from duecast.inference.local import LocalPredictor

    ledger, predictor = simulate_book(100, seed=4), LocalPredictor(small_model)
    events = list(ledger_events(ledger))
    day = UTC_CALENDAR.day(events[-1].at) + 10
    run = Harness(predictor=predictor)
    run.send(*events)
    run.advance(day - DAY_ZERO)
    latest = {update["user_id"]: update for update in run.scores}
    monkeypatch.setattr("duecast.ledger.books.SHARD_ROWS", 500)
    books = ledger_books(ledger, UTC_CALENDAR.start(day + 1), UTC_CALENDAR)
    rows = as_outputs(list(final_scores(books, predictor, day, Settings())))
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
    run.store.erase("u", to_stored(Record(erased_at=at(5))))
    run.engine.notice_erasure("u")
    assert run.send(draw("a", 0), draw("new", 6)) == ["the user was erased"]
    assert run.scores[2:] == [{"user_id": "u", "erased": True}]
    assert run.account().record.recent.count == 0


def test_an_account_in_a_newer_format_is_refused():
    with pytest.raises(DuecastError, match="format 2"):
        record_from(b"\x02" + to_stored(Record())[1:])
