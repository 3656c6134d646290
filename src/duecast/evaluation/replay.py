"""The model's predictions, scores and warnings, taken from the code that serves it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from math import inf
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import astuple

from duecast.config import Settings
from duecast.core.as_known import effects_of
from duecast.core.calendar import Calendar
from duecast.core.events import Event
from duecast.core.tokenizer import DelayRow
from duecast.core.units import fractional_day, micros_of
from duecast.engine.embedded import replay
from duecast.engine.estimates import predict_delays
from duecast.engine.outputs import (
    EarlyWarning,
    OutputRecord,
    OutputTopic,
    PredictedDelay,
    ScoreUpdate,
)
from duecast.engine.ports import DelayPredictor, Predictor
from duecast.evaluation.debts import KEY, debts_of, end_day_of
from duecast.ledger.events import events_in_order
from duecast.ledger.shards import map_shards

SHARD_ROWS = 20_000
MOST_PROCESSES = 8  # each loads its own copy of torch

# The model's `DelayOutput`, as `score-updated` names them.
PREDICTED = PredictedDelay.__struct_fields__
_PREDICTIONS = dict.fromkeys(KEY, pl.String()) | dict.fromkeys(PREDICTED, pl.Float64())
_WARNINGS = pl.Schema(
    {"user_id": pl.String, "condition": pl.String, "raised": pl.Float64, "cleared": pl.Float64}
)


class Served(NamedTuple):
    predictions: pl.DataFrame  # with `score_before`, which is null for a user's first transaction
    warnings: pl.DataFrame  # those that stood at any time from the cutoff on


def serve(
    ledger: pl.DataFrame, load: Callable[[], DelayPredictor], cutoff_day: int, settings: Settings
) -> Served:
    last_day = end_day_of(debts_of(ledger, Calendar(settings.zone))) - 1
    serve_shard = partial(_serve_shard, load, cutoff_day, last_day, settings)
    parts = map_shards(serve_shard, ledger, SHARD_ROWS, MOST_PROCESSES)
    return Served(*map(pl.concat, zip(*parts, strict=True)))


def _serve_shard(
    load: Callable[[], DelayPredictor],
    cutoff_day: int,
    last_day: int,
    settings: Settings,
    ledger: pl.DataFrame,
) -> Served:
    recorder = _Recorder(Calendar(settings.zone), cutoff_day)
    unexplained = settings.model_copy(update={"reasons": False})  # nothing here reads them
    replay(events_in_order(ledger), load(), recorder, unexplained, until_day=last_day)
    schema = pl.Schema({**_PREDICTIONS, "score_before": pl.Int32})
    return Served(
        pl.DataFrame(recorder.predictions, schema, orient="row"),
        pl.DataFrame(list(recorder.warnings.values()), _WARNINGS, orient="row"),
    )


def drawn_rows(
    histories: Iterable[list[Event]], calendar: Calendar, from_day: int = 0
) -> Iterator[tuple[tuple[str, str], DelayRow]]:
    """What a model is shown of each transaction, by its `KEY`."""
    for events in histories:
        for event, effect in effects_of(events, calendar):
            if effect.row and calendar.day_at(event.at_us) >= from_day:
                yield (event.user_id, event.identity[1]), effect.row


def predict_rows(rows: dict[tuple[str, str], DelayRow], predictor: Predictor) -> pl.DataFrame:
    """The predictions that a replay would give, without its scores and warnings."""
    delays = predict_delays(predictor, list(rows.values())).drawn
    table = [(*key, *each[: len(PREDICTED)]) for key, each in zip(rows, delays, strict=True)]
    return pl.DataFrame(table, pl.Schema(_PREDICTIONS), orient="row")


class _Recorder:
    """A publisher that keeps only what the backtest needs of each output."""

    def __init__(self, calendar: Calendar, cutoff_day: int) -> None:
        self._calendar, self._cutoff = calendar, calendar.start(cutoff_day)
        self._scores: dict[str, int] = {}
        self._last_draws: dict[str, tuple[datetime, int | None]] = {}  # when, and the score before
        self.predictions: list[tuple[Any, ...]] = []
        self.warnings: dict[str, list[Any]] = {}

    def publish(self, topic: OutputTopic, records: Sequence[OutputRecord]) -> None:
        for record in records:
            if isinstance(record, ScoreUpdate):
                if record.predicted_delay and record.as_of >= self._cutoff:
                    self._drawn(record, record.predicted_delay)
                self._scores[record.user_id] = record.score
            elif isinstance(record, EarlyWarning):
                self._warned(record)

    def forget(self, user_id: str) -> None:
        """A ledger erases nobody."""

    def _drawn(self, update: ScoreUpdate, delay: PredictedDelay) -> None:
        user_id = update.user_id
        last = self._last_draws.get(user_id)
        # Transactions of one moment share the score from before the first of them.
        if last is None or last[0] != update.as_of:
            last = self._last_draws[user_id] = update.as_of, self._scores.get(user_id)
        self.predictions.append((user_id, update.transaction_id, *astuple(delay), last[1]))

    def _warned(self, warning: EarlyWarning) -> None:
        key = warning.warning_id
        moment = fractional_day(self._calendar.local_us(micros_of(warning.as_of)))
        if warning.state == "raised":
            self.warnings[key] = [warning.user_id, warning.condition, moment, inf]
        elif warning.as_of < self._cutoff:
            del self.warnings[key]
        else:
            self.warnings[key][-1] = moment
