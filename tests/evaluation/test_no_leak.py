"""Changing anything from a day onward changes no prediction made up to that day."""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from duecast.evaluation.backtest import PRODUCT, predict
from duecast.evaluation.replay import PREDICTED
from duecast.ledger.simulate import simulate_book
from duecast.ledger.table import MONEY, TIME_COLUMNS
from tests.evaluation.books import CUTOFF, plan

PLAN = plan(ablations=["paper"])
FIRST_DAY = datetime.combine(CUTOFF, time(), UTC)
CREATED, SETTLED, ID = pl.col("created_at"), pl.col("settled_at"), pl.col("transaction_id")


@pytest.fixture(scope="module")
def book():
    """Dates only, so that a day's events tie, and no limits, so that balances set utilization."""
    book = simulate_book(12, seed=4, days=300, mean_transactions=70)
    book = book.with_columns(pl.col(TIME_COLUMNS).dt.truncate("1d"), credit_limit=None)
    # Every user draws on both of the days from which the ledger is changed.
    draws = [
        book.unique("user_id", keep="first", maintain_order=True).with_columns(
            transaction_id=ID + f"-{days}",
            created_at=FIRST_DAY + timedelta(days),
            due_at=FIRST_DAY + timedelta(days + 14),
            settled_at=FIRST_DAY + timedelta(days + 20),
        )
        for days in (0, 60)
    ]
    return pl.concat([book, *draws]).cast({"credit_limit": MONEY})


@pytest.fixture(scope="module")
def original(book, tmp_path_factory):
    return predict(book, PLAN, tmp_path_factory.mktemp("original"))


def rewritten(book, day):
    """The same past with another future, which begins at the very start of `day`."""
    luck = pl.Series(np.random.default_rng(0).integers(3, size=len(book)))
    new_end = pl.when(luck == 0).then(day).when(luck == 1).then(day + timedelta(400))
    was_open, later = SETTLED.is_null() | SETTLED.ge(day), CREATED.gt(day)
    kept = book.with_columns(
        settled_at=pl.when(was_open).then(pl.when(~later).then(new_end)).otherwise(SETTLED),
        amount=pl.when(later).then(pl.col("amount") * 9).otherwise("amount").cast(MONEY),
    ).filter(~later | (luck == 0))
    # On the day itself, huge transactions that sort before the real ones and are repaid at once.
    added = book.filter(created_at=day).with_columns(
        transaction_id="a" + ID, amount=pl.lit(10**7).cast(MONEY), due_at=day, settled_at=day
    )
    return pl.concat([kept, added, added.with_columns(user_id="a" + pl.col("user_id"))])


@pytest.mark.parametrize("days_after_cutoff", [0, 60])
def test_the_future_changes_no_prediction(book, original, tmp_path, days_after_cutoff):
    day = FIRST_DAY + timedelta(days_after_cutoff)
    changed = predict(rewritten(book, day), PLAN, tmp_path)

    assert changed.model_version == original.model_version
    assert list(changed.models) == [PRODUCT, "moving-average", "boosted-trees", "paper"]
    for name, before in original.models.items():
        columns = [*PREDICTED, "score_before"] if name == PRODUCT else list(PREDICTED)
        after = before.select(ID, "user_id").join(
            changed.models[name], ["transaction_id", "user_id"], "left", maintain_order="left"
        )
        made = before["created"] <= PLAN.cutoff_day + days_after_cutoff
        assert made.sum() >= 12
        # Other neighbours in a batch change the last bits of a float32.
        assert_frame_equal(before.filter(made)[columns], after.filter(made)[columns], abs_tol=1e-5)
        moved = (before["expected_log_delay"] - after["expected_log_delay"]).abs().filter(~made)
        assert moved.max() > 1e-3, f"the change never reached {name}"
