"""Ask the model about many rows at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from duecast.core.aging import Aging, aging_of
from duecast.core.arrears import UsualDebts
from duecast.core.cohorts import Priors
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.forecasts import Forecast
from duecast.core.profile import CreditProfile
from duecast.core.score import Assessment, assess
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.tokens import DelayOutput
from duecast.engine.ports import DelayPredictor, Predictor
from duecast.errors import DuecastError
from duecast.models.delay.inputs import CURVE_WEIGHTS, DRAWN, USUAL, stack_delay_rows
from duecast.models.kind import Floats, Inputs
from duecast.models.score.rating import rate

ROWS_PER_CALL = 512  # small enough to pad little and stay in the processor's cache
DECIMALS = 7  # further digits are float32's noise, and would fill Kafka with what cannot compress


class Delays(NamedTuple):
    """The transformer's answers, one for each row."""

    outlooks: list[list[float]]  # as `core.score.assess` takes them
    drawn: list[list[float]]  # each a `DelayOutput`

    @property
    def curve_risk(self) -> list[float]:
        return [outlook[0] for outlook in self.outlooks]


class Estimates(NamedTuple):
    """All from one model."""

    delays: Delays
    chances: list[float]  # of delinquency, one for each aging
    ratings: list[list[int]]
    usual: UsualDebts
    model_version: str

    def assess(self, user_id: str, aging: Aging, aging_index: int, row_index: int) -> Assessment:
        outlook, rating = self.delays.outlooks[row_index], self.ratings[aging_index]
        return assess(
            user_id,
            aging,
            outlook,
            self.chances[aging_index],
            rating,
            self.usual,
            self.model_version,
        )


def in_batches_by_length[Item, Batch](
    rows: Sequence[Item],
    lengths: Sequence[int],
    stack: Callable[[list[Item]], Batch],
    predict: Callable[[Sequence[Batch]], list[Floats]],
) -> Floats:
    """An answer for each row, in their order."""
    order = sorted(range(len(rows)), key=lengths.__getitem__)
    batches = [
        stack([rows[index] for index in order[start : start + ROWS_PER_CALL]])
        for start in range(0, len(rows), ROWS_PER_CALL)
    ]
    answers = np.concatenate(predict(batches))[np.argsort(order)]
    if not np.isfinite(answers).all():
        raise DuecastError("the model returned a value that is not a number")
    return answers


def predict_delays(predictor: Predictor, rows: Sequence[DelayRow]) -> Delays:
    if not rows:
        return Delays([], [])

    def predict(batches: Sequence[Inputs]) -> list[Floats]:
        return list(map(_summary, predictor.predict(batches)))

    lengths = [len(tokens) for tokens, _ in rows]
    table = in_batches_by_length(rows, lengths, stack_delay_rows, predict)
    rounded = table.astype(np.float64).round(DECIMALS)
    return Delays(rounded[:, len(DelayOutput) :].tolist(), rounded[:, : len(DelayOutput)].tolist())


def estimate(
    predictor: DelayPredictor, rows: Sequence[DelayRow], agings: Sequence[Aging], reasons: bool
) -> Estimates:
    delays = predict_delays(predictor, rows)  # first, since the model may change as it begins
    scorecard = predictor.scorecard
    chances, ratings = rate(scorecard, agings, reasons)
    rounded = chances.round(DECIMALS).tolist()
    return Estimates(delays, rounded, ratings.tolist(), scorecard.usual, predictor.model_version)


def forecast_of(delay: Sequence[float], model_version: str) -> Forecast:
    mean_days, mean_log, median_days, p_late_5, p_late_30 = delay
    return Forecast(mean_days, mean_log, median_days, p_late_5, p_late_30, model_version)


def _summary(delays: Floats) -> Floats:
    """For each row, the drawn transaction's outputs and then the user's outlook."""
    curve_risk = delays[:, :USUAL, DelayOutput.MEAN_DAYS] @ CURVE_WEIGHTS / MAX_DELAY_DAYS
    return np.column_stack([delays[:, DRAWN], curve_risk, delays[:, USUAL, DelayOutput.P_LATE_30]])


def assess_profiles(
    profiles: Sequence[tuple[str, CreditProfile]],
    predictor: DelayPredictor,
    day: int,
    priors: Priors | None = None,
    reasons: bool = True,
) -> list[Assessment]:
    """Score users on a day, changing nothing."""
    agings = [aging_of(profile, day, priors) for _, profile in profiles]
    rows = [
        delay_row(profile, each.now_local_us)
        for (_, profile), each in zip(profiles, agings, strict=True)
    ]
    said = estimate(predictor, rows, agings, reasons)
    return [
        said.assess(user_id, agings[index], index, index)
        for index, (user_id, _) in enumerate(profiles)
    ]
