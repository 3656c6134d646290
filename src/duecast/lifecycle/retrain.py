"""A candidate trained on what the stream has seen, and tested against the serving model."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from pathlib import Path

import polars as pl
from msgspec import Struct

from duecast.core.account import Account
from duecast.core.calendar import Calendar, date_of
from duecast.core.events import Event
from duecast.core.view import View
from duecast.engine.export import full_history
from duecast.engine.ports import Predictor, Store
from duecast.engine.stored import record_from
from duecast.errors import DuecastError
from duecast.evaluation.debts import KEY, judged_at
from duecast.evaluation.measures import calibration
from duecast.evaluation.serving import predict_views
from duecast.inference.local import LocalPredictor
from duecast.lifecycle.judge import LATE_DAYS, Contest, contest
from duecast.lifecycle.outcomes import PREDICTED, Known
from duecast.model.config import ModelConfig
from duecast.model.folder import TrainingRecord, read_training
from duecast.training.train import train_model

USERS_PER_LOAD, VIEWS_PER_CALL = 500, 4096


class Card(Struct):
    format: int
    contest: Contest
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
            account = Account(user_id, calendar, record_from(stored[user_id]))
            if events := full_history(store, account)[0]:  # none if erased meanwhile
                yield events


def retrain(
    store: Store,
    known: Known,
    serving: Predictor,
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

    def with_predictions(model: Predictor) -> pl.DataFrame:
        views = _views(store, tested, calendar)
        parts = []
        while some := dict(islice(views, VIEWS_PER_CALL)):
            parts.append(predict_views(some, model))
        none = pl.DataFrame(
            schema={**dict.fromkeys(KEY, pl.String), **dict.fromkeys(PREDICTED, pl.Float64)}
        )
        return tested.join(pl.concat(parts or [none]), KEY)

    theirs = with_predictions(serving)  # first, so that an outage costs no training
    events = histories(store, known.user_ids, calendar)
    info = train_model(events, calendar.start(cutoff_day), calendar, out, config, seed)
    ours = with_predictions(LocalPredictor(out))
    # A worker may have saved, or an operator erased, a user between the two.
    ours, theirs = ours.join(theirs, KEY, "semi"), theirs.join(ours, KEY, "semi")
    return Card(
        1,
        contest(info.model_version, serving.model_version, ours, theirs),
        read_training(out),
        date_of(cutoff_day),
        date_of(known.end_day - 1),
        {
            days: {"Candidate": _calibration(ours, days), "Serving": _calibration(theirs, days)}
            for days in LATE_DAYS
        },
    )


def _views(
    store: Store, tested: pl.DataFrame, calendar: Calendar
) -> Iterator[tuple[tuple[str, str], View]]:
    wanted = set(tested.select(KEY).iter_rows())
    for events in histories(store, tested["user_id"].unique().sort().to_list(), calendar):
        account = Account(events[0].user_id, calendar)
        for event in events:
            added, key = account.add(event), (event.user_id, event.transaction_id)
            if added and added.view and key in wanted:
                yield key, added.view


def _calibration(rows: pl.DataFrame, days: int) -> list[dict[str, float]]:
    judged = judged_at(rows, days)
    return calibration(judged["late"], judged[f"p_late_{days}"])
