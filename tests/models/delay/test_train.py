import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from duecast.core.tokenizer import delay_row
from duecast.core.tokens import DelayOutput
from duecast.core.units import time_of
from duecast.errors import DuecastError
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from duecast.ledger.write import write_csv
from duecast.models.delay.info import DELAY
from duecast.models.delay.inputs import DRAWN, USUAL, stack_delay_rows
from duecast.models.delay.train import train_model
from duecast.models.delay.variants import VARIANTS
from duecast.models.folder import read_info
from tests.models.delay.histories import profile_of, row_with, rows_of_every_length
from tests.support.events import UTC_CALENDAR, at, draw, repay
from tests.support.models import training_of

BOOK = simulate_book(60, seed=2)
UNTIL = datetime(2025, 1, 1, tzinfo=UTC)


def train(folder, histories, until=None, variant="default", seed=0, **changes):
    config = replace(VARIANTS[variant], **changes)
    return train_model(histories, until, UTC_CALENDAR, folder, config, seed, progress=False)


def predict(folder, views):
    return LocalPredictor(folder).predict([stack_delay_rows(views)])[0]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_trains_and_tells_late_payers_from_punctual_ones(tmp_path, variant):
    train(tmp_path, events_by_user(BOOK), variant=variant, max_epochs=2)
    books = profile_of([(0.5, 0)] * 6), profile_of([(0.5, 40)] * 6)
    punctual, late = predict(tmp_path, [delay_row(book, book.local_us) for book in books])[:, USUAL]
    assert late[0] > punctual[0]
    assert late[3] > punctual[3]


def test_the_same_input_and_seed_give_the_same_model(tmp_path):
    first, again, other = (
        train(tmp_path, events_by_user(BOOK), seed=seed, max_epochs=1).model_version
        for seed in (0, 0, 1)
    )
    assert first == again != other


def test_nothing_from_the_cutoff_on_reaches_the_model(tmp_path):
    whole, cut = (
        train(tmp_path, events_by_user(BOOK, before), UNTIL, max_epochs=1).model_version
        for before in (None, UNTIL)
    )
    assert whole == cut
    assert training_of(tmp_path).last_day < UNTIL.date()


def test_unpaid_debts_count_as_late_and_young_ones_do_not(tmp_path):
    """Three in ten are never repaid. The rest are repaid when due, or are not due yet."""
    histories = [
        [draw("a", user, user=str(user))]
        + [repay("a", user + 30, user=str(user))] * (user % 10 >= 3)
        for user in range(400)
    ]
    train(tmp_path, histories, until=at(400), max_epochs=4)
    mean_days, _, median, _, late_30 = predict(tmp_path, [row_with(0)])[0, DRAWN]
    assert late_30 == pytest.approx(0.3, abs=0.08)
    assert mean_days == pytest.approx(0.3 * 180, abs=15)
    assert median == 0


@pytest.mark.parametrize("delay", [0, 20])
def test_a_tiny_ledger_gives_a_model_that_tells_payers_apart(tmp_path, delay):
    events = [draw(str(row), 9 * row, 50 + 20 * row) for row in range(20)]
    events += [repay(str(row), 9 * row + 30 + delay) for row in range(20)]
    train(tmp_path, [events])
    assert 0 < training_of(tmp_path).own_weight < 0.05
    books = profile_of([(0.3, 0)] * 10), profile_of([(0.3, 45)] * 10)
    punctual, late = predict(tmp_path, [delay_row(each, each.local_us) for each in books])[:, USUAL]
    assert punctual[DelayOutput.MEDIAN_DAYS] <= 3 < 20 <= late[DelayOutput.MEDIAN_DAYS]


def test_a_young_ledger_does_not_take_what_it_has_not_seen_for_very_late(tmp_path):
    """Delays run evenly from 20 days early to 24 late, for a mean of 7. None has reached 21."""
    histories = [
        [draw("a", n / 6, 450, user=str(n)), repay("a", n / 6 + 10 + n * 7 % 45, user=str(n))]
        for n in range(300)
    ]
    train(tmp_path, histories, until=at(50))
    assert 3 < predict(tmp_path, [row_with(0)])[0, DRAWN, DelayOutput.MEAN_DAYS] < 20


@pytest.mark.parametrize("variant", ["default", "paper"])
def test_one_settled_transaction_is_enough(tmp_path, variant):
    train(tmp_path, [[draw("a", 0), repay("a", 2)]], variant=variant)
    assert np.isfinite(predict(tmp_path, rows_of_every_length())).all()


def test_a_destination_in_use_is_refused_before_any_work(tmp_path):
    (tmp_path / "notes.txt").touch()
    histories = events_by_user(BOOK)
    with pytest.raises(DuecastError, match="something other than a model"):
        train(tmp_path, histories)
    assert len(list(histories)) == 60


def test_the_command_trains_a_variant_until_a_day(tmp_path):
    write_csv(BOOK, tmp_path / "ledger.csv")
    command = [Path(sys.executable).with_name("duecast"), "train", "ledger.csv", "--out", "model"]

    def run(*options):
        return subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)

    done = run("--until", "2025-01-01", "--variant", "gru")
    info, record = read_info(tmp_path / "model", DELAY), training_of(tmp_path / "model")
    assert done.stdout == f"Wrote model {info.model_version} to model\n"
    assert "validation loss" in done.stderr
    assert info.config == VARIANTS["gru"]
    last = max(time_of(events[-1].at_us) for events in events_by_user(BOOK, UNTIL))
    assert (record.until, record.last_day) == (UNTIL, last.date())
    assert record.transactions == (BOOK["created_at"] < UNTIL).sum()
    assert "choose from default, paper" in run("--variant", "best").stderr
