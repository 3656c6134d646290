"""Sort a ledger's users into segments, and say how each segment behaves."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from duecast.core.aging import aging_of
from duecast.core.calendar import Calendar
from duecast.core.profile import profile_of
from duecast.core.tokenizer import delay_row
from duecast.engine.estimates import assess_profiles
from duecast.evaluation.clusters import Indices, Labels, balanced, cluster, indices, picture
from duecast.evaluation.debts import as_known_on, debts_of, end_day_of, judged_at
from duecast.evaluation.hidden_states import StateReader
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_by_user
from duecast.models.kind import Floats

USERS_AT_ONCE = 4096
LATE_DAYS = 5


class Segments(NamedTuple):
    members: pl.DataFrame  # `user_id` and `segment`, from 1, which has the highest mean score
    behaviour: list[dict[str, Any]]
    indices: Indices
    picture: tuple[Floats, Labels] | None
    asked: int
    day: int
    currency: str  # of the amounts: the ledger's commonest
    model_version: str


def find_segments(
    ledger: pl.DataFrame, model: Path, calendar: Calendar, most: int, seed: int
) -> Segments:
    """As users stand on the ledger's last day."""
    predictor, debts = LocalPredictor(model), debts_of(ledger, calendar)
    day = end_day_of(debts) - 1
    users, states = _users(ledger, predictor, StateReader(model), calendar, day)
    points = balanced(states)
    labels = cluster(points, most, seed)
    mean_scores = np.bincount(labels, users["score"].to_numpy()) / np.bincount(labels)
    labels = np.argsort(np.argsort(-mean_scores, kind="stable"))[labels] + 1
    users = users.with_columns(segment=labels)
    currency = ledger["currency"].mode().sort()[0]
    amounts = ledger.filter(pl.col("currency") == currency)
    return Segments(
        users.select("user_id", "segment"),
        _behaviour(users, as_known_on(debts, day + 1), amounts),
        indices(points, labels, seed),
        picture(points, labels, seed),
        most,
        day,
        currency,
        predictor.model_version,
    )


def _users(
    ledger: pl.DataFrame,
    predictor: LocalPredictor,
    reader: StateReader,
    calendar: Calendar,
    day: int,
) -> tuple[pl.DataFrame, Floats]:
    histories = events_by_user(ledger)
    rows: list[dict[str, Any]] = []
    states: list[Floats] = []
    while some := list(islice(histories, USERS_AT_ONCE)):
        profiles = [(events[0].user_id, profile_of(events, calendar)) for events in some]
        now = [delay_row(each, aging_of(each, day).now_local_us) for _, each in profiles]
        states.append(reader.read(now))
        for (user_id, profile), found in zip(
            profiles, assess_profiles(profiles, predictor, day), strict=True
        ):
            rows.append(
                {
                    "user_id": user_id,
                    "score": found.score,
                    "overdue": found.status != "current",
                    "thin_file": found.thin_file,
                    "transactions": profile.usual_draw.transactions,
                    "utilization": profile.usual_draw.utilization,
                }
            )
    return pl.DataFrame(rows), np.concatenate(states)


def _behaviour(
    users: pl.DataFrame, debts: pl.DataFrame, amounts: pl.DataFrame
) -> list[dict[str, Any]]:
    members = users.select("user_id", "segment")
    of_users = users.group_by("segment").agg(
        pl.mean("score", "overdue", "thin_file"),
        pl.median("transactions", "utilization"),
        users=pl.len(),
    )
    judged = judged_at(debts, LATE_DAYS).join(members, "user_id")
    of_debts = judged.group_by("segment").agg(pl.mean("late", "delay"))
    drawn = amounts.join(members, "user_id")
    of_amounts = drawn.group_by("segment").agg(pl.col("amount").cast(pl.Float64).median())
    table = of_users.join(of_debts, "segment", "left").join(of_amounts, "segment", "left")
    return table.sort("segment").to_dicts()
