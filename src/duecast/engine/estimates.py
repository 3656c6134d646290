"""Ask the model about many rows at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from duecast.core.aging import aging_of
from duecast.core.cohorts import Priors
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.forecasts import Forecast
from duecast.core.profile import CreditProfile
from duecast.core.score import NO_SUCH_CAUSE, Assessment, assess
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.tokens import DelayOutput
from duecast.engine.ports import Predictor
from duecast.engine.small_batches import predict_merging_small
from duecast.errors import DuecastError
from duecast.models.delay import counterfactuals
from duecast.models.delay.counterfactuals import counterfactuals_of
from duecast.models.delay.inputs import CURVE_WEIGHTS, DRAWN, USUAL, DelayInputs, stack_delay_rows
from duecast.models.kind import Floats

ROWS_PER_CALL = 512  # small enough to pad little and stay in the processor's cache
DECIMALS = 7  # further digits are float32's noise, and would fill Kafka with what cannot compress

Item = TypeVar("Item")
Batch = TypeVar("Batch")


class Estimates(NamedTuple):
    """One entry for each row."""

    outlooks: list[list[float]]  # as `core.score.assess` takes them
    drawn: list[list[float]]  # each a `DelayOutput`
    model_version: str

    @property
    def curve_risk(self) -> list[float]:
        return [outlook[0] for outlook in self.outlooks]


def in_batches_by_length(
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


def estimate(predictor: Predictor, rows: Sequence[DelayRow], reasons: bool = False) -> Estimates:
    if not rows:
        return Estimates([], [], predictor.model_version)

    def predict(batches: Sequence[DelayInputs]) -> list[Floats]:
        supposed = [counterfactuals_of(batch) for batch in batches] if reasons else []
        asked = [each.inputs for each in supposed if len(each.inputs.tokens)]
        answers = iter(predict_merging_small(predictor, [*batches, *asked]))
        tables = [_summary(next(answers), reasons) for _ in batches]
        for table, (inputs, history_rows, overdue_rows) in zip(tables, supposed, strict=False):
            if len(inputs.tokens):
                risks = (
                    next(answers)[:, :, DelayOutput.MEAN_DAYS]
                    @ counterfactuals.WEIGHTS
                    / MAX_DELAY_DAYS
                )
                table[history_rows, -2] = risks[: len(history_rows)]
                table[overdue_rows, -1] = risks[len(history_rows) :]
        return tables

    lengths = [len(tokens) for tokens, _ in rows]
    table = in_batches_by_length(rows, lengths, stack_delay_rows, predict)
    rounded = table.astype(np.float64).round(DECIMALS)
    drawn, outlooks = rounded[:, : len(DelayOutput)], rounded[:, len(DelayOutput) :]
    return Estimates(outlooks.tolist(), drawn.tolist(), predictor.model_version)


def forecast_of(delay: Sequence[float], model_version: str) -> Forecast:
    mean_days, mean_log, median_days, p_late_5, p_late_30 = delay
    return Forecast(mean_days, mean_log, median_days, p_late_5, p_late_30, model_version)


def _summary(delays: Floats, reasons: bool) -> Floats:
    """For each row, the drawn transaction's outputs and then the user's outlook."""
    curve_risk = delays[:, :USUAL, DelayOutput.MEAN_DAYS] @ CURVE_WEIGHTS / MAX_DELAY_DAYS
    causes = np.full((len(delays), 2 * reasons), NO_SUCH_CAUSE)
    return np.column_stack(
        [delays[:, DRAWN], curve_risk, delays[:, USUAL, DelayOutput.P_LATE_30], causes]
    )


def assess_profiles(
    profiles: Sequence[tuple[str, CreditProfile]],
    predictor: Predictor,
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
    outlooks, _, model_version = estimate(predictor, rows, reasons)
    return [
        assess(user_id, agings[index], outlooks[index], model_version)
        for index, (user_id, _) in enumerate(profiles)
    ]
