"""Ask the model about many views at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from duecast.core.book import Book
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.score import Assessment, assess
from duecast.core.standing import standing_of
from duecast.core.tokens import OUTPUT_COLUMNS
from duecast.core.view import CURVE_WEIGHTS, DRAWN, USUAL, View, stack_views, view_of
from duecast.engine.ports import Predictor
from duecast.errors import DuecastError

VIEWS_PER_CALL = 512  # small enough to pad little and stay in the processor's cache
MEAN_DAYS, P_LATE_30 = OUTPUT_COLUMNS.index("mean_days"), OUTPUT_COLUMNS.index("p_late_30")


class Estimates(NamedTuple):
    """One entry for each view."""

    curve_risk: list[float]  # Eq. 12
    usual_p_late_30: list[float]
    drawn: list[list[float]]  # OUTPUT_COLUMNS
    model_version: str


def estimate(predictor: Predictor, views: Sequence[View]) -> Estimates:
    by_length = sorted(range(len(views)), key=lambda index: len(views[index][0]))
    batches = [
        stack_views([views[index] for index in by_length[start : start + VIEWS_PER_CALL]])
        for start in range(0, len(views), VIEWS_PER_CALL)
    ]
    delays = np.concatenate(predictor.predict(batches))[np.argsort(by_length)]
    if not np.isfinite(delays).all():
        raise DuecastError(f"model {predictor.model_version} returned a value that is not a number")
    curve_risk = delays[:, :USUAL, MEAN_DAYS] @ CURVE_WEIGHTS / MAX_DELAY_DAYS
    return Estimates(
        curve_risk.tolist(),
        delays[:, USUAL, P_LATE_30].tolist(),
        delays[:, DRAWN].tolist(),
        predictor.model_version,
    )


def assess_books(
    books: Sequence[tuple[str, Book]], predictor: Predictor, day: int
) -> list[Assessment]:
    """Score users on a day, changing nothing."""
    if not books:
        return []
    standings = [standing_of(book, day) for _, book in books]
    views = [view_of(book, each.now) for (_, book), each in zip(books, standings, strict=True)]
    curve_risk, p_late_30, _, model_version = estimate(predictor, views)
    return [
        assess(user_id, standings[index], curve_risk[index], p_late_30[index], model_version)
        for index, (user_id, _) in enumerate(books)
    ]
