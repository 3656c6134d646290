"""A candidate trained on what the stream has seen, and tested against the serving model."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from pathlib import Path

import polars as pl
from msgspec import Struct

from duecast.core.calendar import Calendar, date_of
from duecast.core.events import Event
from duecast.engine.ports import DelayPredictor, Predictor
from duecast.errors import DuecastError
from duecast.evaluation.debts import KEY, judged_at
from duecast.evaluation.measures import calibration
from duecast.evaluation.replay import drawn_rows, predict_rows
from duecast.inference.local import LocalPredictor
from duecast.lifecycle.comparison import LATE_DAYS, Comparison, compare_models
from duecast.lifecycle.outcomes import PREDICTED, KnownOutcomes
from duecast.lifecycle.score_check import compare_scores, sample_book
from duecast.models.delay.config import ModelConfig
from duecast.models.delay.info import TrainingRecord
from duecast.models.delay.train import train_model
from duecast.models.folder import TRAINING_FILE, read_json
from duecast.models.score.cases import answered_days
from duecast.state.accounts import account_from, full_history
from duecast.state.store import Store

USERS_PER_LOAD, ROWS_PER_CALL = 500, 4096


class Card(Struct):
    format: int
    contest: Comparison
    training: TrainingRecord
    tested_from: date
    tested_to: date
    calibration: dict[int, dict[str, list[dict[str, float]]]]  # by days late, then by model


def histories(store: Store, user_ids: Sequence[str], calendar: Calendar) -> Iterator[list[Event]]:
    """One user's events at a time, as `events_by_user` gives those of a ledger."""
    for start in range(0, len(user_ids), USERS_PER_LOAD):
        some = user_ids[start : start + USERS_PER_LOAD]
        stored = store.load(some)
        for user_id in some:
            account = account_from(store, user_id, stored[user_id], calendar)
            if events := full_history(store, account)[0]:  # none if erased meanwhile
                yield events


def retrain(
    store: Store,
    known: KnownOutcomes,
    serving: DelayPredictor,
    calendar: Calendar,
    cutoff_day: int,
    out: Path,
    config: ModelConfig,
    seed: int,
) -> Card:
    """Train on what was known before `cutoff_day`, and test on what was created from then on."""
    if cutoff_day >= known.end_day:
        last = date_of(known.end_day - 1)
        raise DuecastError(f"outcomes are known up to {last}: choose an earlier day to train until")
    if cutoff_day <= known.debts.select(pl.min("created_day").fill_null(cutoff_day)).item():
        raise DuecastError(f"nothing was created before {date_of(cutoff_day)}: set a later --until")
    tested = judged_at(known.debts.filter(pl.col("created_day") >= cutoff_day), min(LATE_DAYS))
    wanted = set(tested.select(KEY).iter_rows())

    def with_predictions(model: Predictor) -> pl.DataFrame:
        users = tested["user_id"].unique().sort().to_list()
        every_row = drawn_rows(histories(store, users, calendar), calendar)
        rows = (pair for pair in every_row if pair[0] in wanted)
        parts = []
        while some := dict(islice(rows, ROWS_PER_CALL)):
            parts.append(predict_rows(some, model))
        none = pl.DataFrame(
            schema={**dict.fromkeys(KEY, pl.String), **dict.fromkeys(PREDICTED, pl.Float64)}
        )
        return tested.join(pl.concat(parts or [none]), KEY)

    theirs = with_predictions(serving)  # first, so that an outage costs no training
    serving_scorecard = serving.scorecard
    events = histories(store, known.user_ids, calendar)
    info = train_model(events, calendar.start(cutoff_day), calendar, out, config, seed)
    candidate = LocalPredictor(out)
    ours = with_predictions(candidate)
    cases = sample_book(store, calendar, known.end_day).cases(
        answered_days(cutoff_day - 1, known.end_day)
    )
    scores = compare_scores(cases, candidate.scorecard, serving_scorecard)
    # A worker may have saved, or an operator erased, a user between the two.
    ours, theirs = ours.join(theirs, KEY, "semi"), theirs.join(ours, KEY, "semi")
    return Card(
        1,
        compare_models(info.model_version, serving.model_version, ours, theirs, scores),
        read_json(out, TRAINING_FILE, TrainingRecord),
        date_of(cutoff_day),
        date_of(known.end_day - 1),
        {
            days: {"Candidate": _calibration(ours, days), "Serving": _calibration(theirs, days)}
            for days in LATE_DAYS
        },
    )


def _calibration(rows: pl.DataFrame, days: int) -> list[dict[str, float]]:
    judged = judged_at(rows, days)
    return calibration(judged["late"], judged[f"p_late_{days}"])
