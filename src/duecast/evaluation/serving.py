"""The model's predictions, scores and warnings, taken from the code that serves it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from math import inf
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import astuple

from duecast.config import Settings
from duecast.core.account import Account
from duecast.core.calendar import Calendar
from duecast.core.view import View
from duecast.embedded import replay
from duecast.engine.estimates import estimate
from duecast.engine.outputs import EarlyWarning, OutputTopic, PredictedDelay, Published, ScoreUpdate
from duecast.engine.ports import Predictor
from duecast.evaluation.debts import KEY, debts_of, end_day_of
from duecast.ledger.events import events_by_user, ledger_events
from duecast.ledger.shards import map_shards

SHARD_ROWS = 20_000
MOST_PROCESSES = 8  # each loads its own copy of torch

# The model's OUTPUT_COLUMNS, as `score-updated` names them.
PREDICTED = PredictedDelay.__struct_fields__
_PREDICTIONS = dict.fromkeys(KEY, pl.String()) | dict.fromkeys(PREDICTED, pl.Float64())
_WARNINGS = pl.Schema(
    {"user_id": pl.String, "condition": pl.String, "raised": pl.Float64, "cleared": pl.Float64}
)


class Served(NamedTuple):
    predictions: pl.DataFrame  # with `score_before`, which is null for a user's first transaction
    warnings: pl.DataFrame  # those that stood at any time from the cutoff on


def serve(
    ledger: pl.DataFrame, load: Callable[[], Predictor], cutoff_day: int, settings: Settings
) -> Served:
    last_day = end_day_of(debts_of(ledger, Calendar(settings.zone))) - 1
    serve_shard = partial(_serve_shard, load, cutoff_day, last_day, settings)
    parts = map_shards(serve_shard, ledger, SHARD_ROWS, MOST_PROCESSES)
    return Served(*map(pl.concat, zip(*parts, strict=True)))


def _serve_shard(
    load: Callable[[], Predictor],
    cutoff_day: int,
    last_day: int,
    settings: Settings,
    ledger: pl.DataFrame,
) -> Served:
    recorder = _Recorder(Calendar(settings.zone), cutoff_day)
    unexplained = settings.model_copy(update={"reasons": False})  # nothing here reads them
    replay(ledger_events(ledger), load(), recorder, unexplained, until_day=last_day)
    schema = pl.Schema({**_PREDICTIONS, "score_before": pl.Int32})
    return Served(
        pl.DataFrame(recorder.predictions, schema, orient="row"),
        pl.DataFrame(list(recorder.warnings.values()), _WARNINGS, orient="row"),
    )


def drawn_views(
    ledger: pl.DataFrame, cutoff_day: int, calendar: Calendar
) -> dict[tuple[str, str], View]:
    """What a model is shown of each transaction from the cutoff on."""
    views = {}
    for events in events_by_user(ledger):
        account = Account(events[0].user_id, calendar)
        for event in events:
            added = account.add(event)
            if added and added.view and calendar.day(event.at) >= cutoff_day:
                views[event.user_id, event.transaction_id] = added.view
    return views


def predict_views(views: dict[tuple[str, str], View], predictor: Predictor) -> pl.DataFrame:
    """The predictions that a replay would give, without its scores and warnings."""
    delays = estimate(predictor, list(views.values())).drawn
    rows = [(*key, *each[: len(PREDICTED)]) for key, each in zip(views, delays, strict=True)]
    return pl.DataFrame(rows, pl.Schema(_PREDICTIONS), orient="row")


class _Recorder:
    """A publisher that keeps only what the backtest needs of each output."""

    def __init__(self, calendar: Calendar, cutoff_day: int) -> None:
        self._calendar, self._cutoff = calendar, calendar.start(cutoff_day)
        self._scores: dict[str, int] = {}
        self._last_draws: dict[str, tuple[datetime, int | None]] = {}  # when, and the score before
        self.predictions: list[tuple[Any, ...]] = []
        self.warnings: dict[str, list[Any]] = {}

    def publish(self, topic: OutputTopic, records: Sequence[Published]) -> None:
        for record in records:
            if isinstance(record, ScoreUpdate):
                if record.predicted_delay and record.as_of >= self._cutoff:
                    self._drawn(record, record.predicted_delay)
                self._scores[record.user_id] = record.score
            elif isinstance(record, EarlyWarning):
                self._warned(record)

    def forget(self, user_id: str) -> None:
        """A ledger erases nobody."""

    def confirm(self) -> None:
        """Nothing is on its way."""

    def _drawn(self, update: ScoreUpdate, delay: PredictedDelay) -> None:
        user_id = update.user_id
        last = self._last_draws.get(user_id)
        # Transactions of one moment share the score from before the first of them.
        if last is None or last[0] != update.as_of:
            last = self._last_draws[user_id] = update.as_of, self._scores.get(user_id)
        self.predictions.append((user_id, update.transaction_id, *astuple(delay), last[1]))

    def _warned(self, warning: EarlyWarning) -> None:
        key, moment = warning.warning_id, self._calendar.moment(warning.as_of)
        if warning.state == "raised":
            self.warnings[key] = [warning.user_id, warning.condition, moment, inf]
        elif warning.as_of < self._cutoff:
            del self.warnings[key]
        else:
            self.warnings[key][-1] = moment
