"""The baselines' features and the ablations' shortcut agree with the serving code."""

from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.core.tokens import OPEN_WINDOW, Token
from duecast.evaluation.debts import KEY, debts_of
from duecast.evaluation.features import history_features
from duecast.evaluation.replay import drawn_rows, predict_rows, serve
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from duecast.ledger.table import TIME_COLUMNS
from duecast.models.delay.inputs import DRAWN, stack_delay_rows
from tests.evaluation.books import DAY_ZERO, ledger_of
from tests.support.engine import FormulaPredictor
from tests.support.events import UTC_CALENDAR

BOOK = simulate_book(10, seed=2, days=200, mean_transactions=60)


@pytest.mark.parametrize(("precision", "zone"), [("1s", "Asia/Tokyo"), ("1d", "UTC")])
def test_features_count_what_the_account_counts(precision, zone):
    calendar = Calendar(ZoneInfo(zone))
    book = BOOK.with_columns(
        pl.col(TIME_COLUMNS).dt.truncate(precision),
        credit_limit=pl.when(pl.col("user_id") < "sim-user-000004").then("credit_limit"),
    )
    debts, views = debts_of(book, calendar), dict(drawn_rows(events_by_user(book), calendar, 0))
    inputs = stack_delay_rows([views[key] for key in debts.select(KEY).iter_rows()])
    features = history_features(debts).fill_null(0)
    now, settled_count = inputs.context.T
    assert features["repaid"].to_list() == settled_count.tolist()
    amount, due_day, settled = (
        inputs.tokens[:, :, column] for column in (Token.AMOUNT, Token.DUE_DAY, Token.SETTLED)
    )
    unpaid = (due_day > 0) & (settled == 0)
    all_seen = unpaid.sum(1) < OPEN_WINDOW
    for name, among in {
        "unpaid": unpaid,
        "overdue": unpaid & (due_day < now[:, None] // 1),
    }.items():
        for feature, served in {name: among, f"{name}_amount": among * amount}.items():
            expected = pytest.approx(served.sum(1)[all_seen], rel=1e-5)
            assert features[feature].to_numpy()[all_seen] == expected, feature
    assert features["utilization"].to_numpy() == pytest.approx(inputs.candidates[:, DRAWN, 0])


def test_overdue_days_are_those_of_the_oldest_unpaid_debt():
    ledger = ledger_of(("u", 0, 10, 30), ("u", 1, 5, 12), ("u", 11, 99, 99), ("u", 20, 99, 99))
    assert history_features(debts_of(ledger, UTC_CALENDAR))["overdue_days"].to_list() == [
        0,
        0,
        6,
        10,
    ]


def test_batched_rows_predict_what_a_replay_does():
    replayed = serve(BOOK, FormulaPredictor, 1, Settings()).predictions
    batched = predict_rows(
        dict(drawn_rows(events_by_user(BOOK), UTC_CALENDAR, 1)), FormulaPredictor()
    )
    assert len(batched) == len(BOOK)
    assert_frame_equal(replayed.drop("score_before"), batched, check_row_order=False)


def test_the_score_before_is_that_of_the_day_and_shared_by_one_moment():
    ledger = ledger_of(("u", 0, 10, None), ("u", 5, 99, 99), ("u", 20, 99, 99), ("u", 20, 99, 99))
    served = serve(ledger, FormulaPredictor, DAY_ZERO, Settings())
    first, newcomer, overdue, same_moment = served.predictions["score_before"]
    assert first is None
    assert overdue == same_moment < newcomer - 50
    assert served.warnings.filter(condition="past_due_5")["raised"].item() == DAY_ZERO + 16


def test_splitting_users_among_processes_changes_nothing(monkeypatch):
    whole = serve(BOOK, FormulaPredictor, 1, Settings())
    monkeypatch.setattr("duecast.evaluation.replay.SHARD_ROWS", 60)
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 2)
    split = serve(BOOK, FormulaPredictor, 1, Settings())
    for one, other in zip(whole, split, strict=True):
        assert len(one) > 10
        assert_frame_equal(one, other, check_row_order=False)
