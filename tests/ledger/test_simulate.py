from datetime import date

import polars as pl
import pytest

from duecast.errors import DuecastError
from duecast.ledger.simulate import END, simulate_book
from duecast.ledger.table import ROW_ORDER, SCHEMA

DELAY = (pl.col("settled_at") - pl.col("due_at")).dt.total_days().fill_null(180)
UTILIZATION = pl.col("amount").cast(pl.Float64) / pl.col("credit_limit").cast(pl.Float64)
IS_RIPE = pl.col("due_at").dt.year() < END.year


@pytest.fixture(scope="module")
def book():
    return simulate_book(10_000, seed=3)


def test_shape(book):
    assert book.schema == SCHEMA
    assert book.equals(book.sort(ROW_ORDER))
    assert book["user_id"].n_unique() == 10_000
    assert book["user_id"].str.starts_with("sim-user-").all()
    assert book["transaction_id"].is_unique().all()
    assert (book["settled_at"] > book["created_at"]).all()
    assert max(book["created_at"].max(), book["settled_at"].max()).date() == END


def test_seeded():
    assert simulate_book(50, 1).equals(simulate_book(50, 1))
    assert not simulate_book(50, 1).equals(simulate_book(50, 2))


def test_believable(book):
    delay = book.filter(IS_RIPE).select(DELAY).to_series()
    assert (delay <= 5).mean() == pytest.approx(0.75, abs=0.03)
    assert (delay > 30).mean() == pytest.approx(0.10, abs=0.02)
    assert 0.005 < book.filter(IS_RIPE)["settled_at"].is_null().mean() < 0.03
    users = book.group_by("user_id").agg(pl.len(), limits=pl.col("credit_limit").n_unique())
    assert users["len"].mean() == pytest.approx(15, abs=1)
    assert users["len"].max() > 100
    assert 0.1 < (users["limits"] > 1).mean() < 0.7


def test_recent_behaviour_at_a_like_utilization_says_most(book):
    rows = book.filter(IS_RIPE).with_columns(late=DELAY > 5, large=UTILIZATION > 0.5)
    late, large = pl.col("late"), pl.col("large")

    def back(column, steps):
        return column.shift(steps).over("user_id")

    def chance_late(*history):
        return rows.filter(large, back(large, 2), *history)["late"].mean()

    recovering = back(late, 2) & ~back(late, 1)
    declining = ~back(late, 2) & back(late, 1)
    like = back(large, 1)
    assert chance_late(recovering, like) + 0.1 < chance_late(recovering, ~like)
    assert chance_late(recovering, like) + 0.1 < chance_late(declining, like)


def test_shift_changes_only_what_follows_it(book):
    day = date(2024, 7, 1)
    shifted = simulate_book(10_000, seed=3, shift=day)
    earlier = pl.col("created_at").dt.date() < day
    assert shifted.filter(earlier).equals(book.filter(earlier))

    def small_draws_late(ledger):
        return ledger.filter(~earlier, IS_RIPE, UTILIZATION < 0.2).select((DELAY > 5).mean()).item()

    assert small_draws_late(shifted) > 2 * small_draws_late(book)


@pytest.mark.parametrize("users", [0, 10**9])
def test_limits(users):
    with pytest.raises(DuecastError):
        simulate_book(users, 0)
