"""A model's trial run, before any real transaction reaches it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np

from duecast.core.book import Book
from duecast.core.calendar import Calendar
from duecast.core.events import Repayment, Transaction
from duecast.core.tokens import OUTPUT_COLUMNS, SETTLED_WINDOW
from duecast.core.view import View, stack_views, view_of
from duecast.engine.ports import Predictor
from duecast.errors import DuecastError


def warm_up(model: Predictor) -> None:
    """Refuses a model that does not give sound answers to inputs of the shapes that we send."""
    views = _views()
    batches = [stack_views(some) for some in (views[:1], views[:8], views[-1:], views * 8)]
    for batch, delays in zip(batches, model.predict(batches), strict=True):
        shape = (*batch.candidates.shape[:2], len(OUTPUT_COLUMNS))
        if delays.shape != shape or not np.isfinite(delays).all():
            raise DuecastError(f"model {model.model_version} gives unusable answers: train again")


def _views() -> list[View]:
    """Of one user, from their first transaction until their history is full."""
    book, calendar, views = Book(), Calendar(ZoneInfo("UTC")), []
    for number in range(SETTLED_WINDOW + 8):
        name, at = str(number), datetime(2020, 1, 1, tzinfo=UTC) + timedelta(40 * number)
        drawn = Transaction(name, "trial", at, Decimal(100 + number), "EUR", at + timedelta(30))
        debt = book.apply(drawn, calendar, ())
        views.append(view_of(book, book.moment, debt))
        if number % 10:
            paid = Repayment(name, name, "trial", at + timedelta(25 + number % 14))
            book.apply(paid, calendar, ())
    return views
