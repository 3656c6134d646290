"""Ask the model about many views at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from duecast.core.book import Book
from duecast.core.cohorts import Priors
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.score import Assessment, assess
from duecast.core.standing import standing_of
from duecast.core.tokens import OUTPUT_COLUMNS
from duecast.core.view import CURVE_WEIGHTS, DRAWN, USUAL, Floats, View, stack_views, view_of
from duecast.engine.ports import Predictor
from duecast.errors import DuecastError

VIEWS_PER_CALL = 512  # small enough to pad little and stay in the processor's cache
MEAN_DAYS, P_LATE_30 = OUTPUT_COLUMNS.index("mean_days"), OUTPUT_COLUMNS.index("p_late_30")

Item = TypeVar("Item")
Batch = TypeVar("Batch")


class Estimates(NamedTuple):
    """One entry for each view."""

    curve_risk: list[float]  # Eq. 12
    usual_p_late_30: list[float]
    drawn: list[list[float]]  # OUTPUT_COLUMNS
    model_version: str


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


def estimate(predictor: Predictor, views: Sequence[View]) -> Estimates:
    lengths = [len(tokens) for tokens, _ in views]
    delays = in_batches_by_length(views, lengths, stack_views, predictor.predict)
    curve_risk = delays[:, :USUAL, MEAN_DAYS] @ CURVE_WEIGHTS / MAX_DELAY_DAYS
    return Estimates(
        curve_risk.tolist(),
        delays[:, USUAL, P_LATE_30].tolist(),
        delays[:, DRAWN].tolist(),
        predictor.model_version,
    )


def assess_books(
    books: Sequence[tuple[str, Book]], predictor: Predictor, day: int, priors: Priors | None = None
) -> list[Assessment]:
    """Score users on a day, changing nothing."""
    if not books:
        return []
    standings = [standing_of(book, day, priors) for _, book in books]
    views = [view_of(book, each.now) for (_, book), each in zip(books, standings, strict=True)]
    curve_risk, p_late_30, _, model_version = estimate(predictor, views)
    return [
        assess(user_id, standings[index], curve_risk[index], p_late_30[index], model_version)
        for index, (user_id, _) in enumerate(books)
    ]
