"""Ask the model about many views at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from duecast.core import counterfactuals
from duecast.core.book import Book
from duecast.core.cohorts import Priors
from duecast.core.counterfactuals import counterfactuals_of
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.score import NO_SUCH_CAUSE, Assessment, assess
from duecast.core.standing import standing_of
from duecast.core.tokens import OUTPUT_COLUMNS
from duecast.core.view import (
    CURVE_WEIGHTS,
    DRAWN,
    USUAL,
    Floats,
    ModelInputs,
    View,
    stack_views,
    view_of,
)
from duecast.engine.ports import Predictor
from duecast.engine.together import predict_together
from duecast.errors import DuecastError

VIEWS_PER_CALL = 512  # small enough to pad little and stay in the processor's cache
DECIMALS = 7  # further digits are float32's noise, and would fill Kafka with what cannot compress
MEAN_DAYS, P_LATE_30 = OUTPUT_COLUMNS.index("mean_days"), OUTPUT_COLUMNS.index("p_late_30")

Item = TypeVar("Item")
Batch = TypeVar("Batch")


class Estimates(NamedTuple):
    """One entry for each view."""

    outlooks: list[list[float]]  # as `core.score.assess` takes them
    drawn: list[list[float]]  # OUTPUT_COLUMNS
    model_version: str

    @property
    def curve_risk(self) -> list[float]:
        return [outlook[0] for outlook in self.outlooks]


def in_batches_by_length(
    views: Sequence[Item],
    lengths: Sequence[int],
    stack: Callable[[list[Item]], Batch],
    predict: Callable[[Sequence[Batch]], list[Floats]],
) -> Floats:
    """A row for each view, in their order."""
    order = sorted(range(len(views)), key=lengths.__getitem__)
    batches = [
        stack([views[index] for index in order[start : start + VIEWS_PER_CALL]])
        for start in range(0, len(views), VIEWS_PER_CALL)
    ]
    rows = np.concatenate(predict(batches))[np.argsort(order)]
    if not np.isfinite(rows).all():
        raise DuecastError("the model returned a value that is not a number")
    return rows


def estimate(predictor: Predictor, views: Sequence[View], reasons: bool = False) -> Estimates:
    def predict(batches: Sequence[ModelInputs]) -> list[Floats]:
        supposed = [counterfactuals_of(batch) for batch in batches] if reasons else []
        asked = [each.inputs for each in supposed if len(each.inputs.tokens)]
        answers = iter(predict_together(predictor, [*batches, *asked]))
        tables = [_summary(next(answers), reasons) for _ in batches]
        for table, (inputs, history_rows, overdue_rows) in zip(tables, supposed, strict=False):
            if len(inputs.tokens):
                risks = next(answers)[:, :, MEAN_DAYS] @ counterfactuals.WEIGHTS / MAX_DELAY_DAYS
                table[history_rows, -2] = risks[: len(history_rows)]
                table[overdue_rows, -1] = risks[len(history_rows) :]
        return tables

    lengths = [len(tokens) for tokens, _ in views]
    table = in_batches_by_length(views, lengths, stack_views, predict)
    rounded = table.astype(np.float64).round(DECIMALS)
    drawn, outlooks = rounded[:, : len(OUTPUT_COLUMNS)], rounded[:, len(OUTPUT_COLUMNS) :]
    return Estimates(outlooks.tolist(), drawn.tolist(), predictor.model_version)


def _summary(delays: Floats, reasons: bool) -> Floats:
    """For each view, the drawn transaction's outputs and then the user's outlook."""
    curve_risk = delays[:, :USUAL, MEAN_DAYS] @ CURVE_WEIGHTS / MAX_DELAY_DAYS
    causes = np.full((len(delays), 2 * reasons), NO_SUCH_CAUSE)
    return np.column_stack([delays[:, DRAWN], curve_risk, delays[:, USUAL, P_LATE_30], causes])


def assess_books(
    books: Sequence[tuple[str, Book]],
    predictor: Predictor,
    day: int,
    priors: Priors | None = None,
    reasons: bool = True,
) -> list[Assessment]:
    """Score users on a day, changing nothing."""
    if not books:
        return []
    standings = [standing_of(book, day, priors) for _, book in books]
    views = [view_of(book, each.now) for (_, book), each in zip(books, standings, strict=True)]
    outlooks, _, model_version = estimate(predictor, views, reasons)
    return [
        assess(user_id, standings[index], outlooks[index], model_version)
        for index, (user_id, _) in enumerate(books)
    ]
