"""`make prior`: fits the scorecard that young books fall back on, to simulated payers alone."""

from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import torch
from msgspec import json

from duecast.core.arrears import UsualDebts
from duecast.core.calendar import Calendar, day_number
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import END, simulate_book
from duecast.ledger.table import MONEY
from duecast.models.score.fit import STEPS, fit_weights, fresh_weights
from duecast.models.score.sample import BookSample
from duecast.models.score.scorecard import PRIOR_FILE, Scorecard
from duecast.models.training import repeatable

USERS = 3000
UNKNOWN_BOOK = UsualDebts({}, 1000.0, 30.0)  # for a model that has no scorecard of its own


def fit_prior() -> Scorecard:
    sample = BookSample(None, Calendar(ZoneInfo("UTC")))
    book = simulate_book(USERS, 0, mean_transactions=20)
    for _ in sample.taking_from(
        events_by_user(book.with_columns(credit_limit=pl.lit(None, MONEY)))
    ):
        pass
    usual = sample.usual_debts()
    cases = [case for case in sample.cases(day_number(END)) if case.is_open(usual)]
    with repeatable(0, torch.device("cpu")):
        return Scorecard.of(UNKNOWN_BOOK, fit_weights(cases, usual, fresh_weights(), 3 * STEPS))


if __name__ == "__main__":
    Path(__file__).with_name(PRIOR_FILE).write_bytes(json.format(json.encode(fit_prior())) + b"\n")
