"""A user as seen from outside the stream, and what every question about one needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import msgpack

from duecast.core.account import Account
from duecast.core.book import Book
from duecast.core.calendar import Calendar, date_of
from duecast.core.cohorts import Priors
from duecast.core.score import Assessment, assess
from duecast.core.standing import standing_of
from duecast.core.tokens import OUTPUT_COLUMNS
from duecast.core.view import Floats, ModelInputs, View, view_of
from duecast.engine.answers import Delay, Score
from duecast.engine.estimates import Estimates, assess_books
from duecast.engine.outputs import as_outputs
from duecast.engine.ports import Predictor, Store
from duecast.engine.stored import record_from
from duecast.errors import DuecastError

_decode_book = msgpack.Decoder(Book).decode


class NoAccountError(DuecastError):
    pass


class ErasedError(DuecastError):
    pass


class ClockedStore(Store, Protocol):
    def clock_day(self, user_id: str) -> int:
        """Where the daily clock of the user's partition stands, or 0. Claims nothing."""


@dataclass(frozen=True)
class Subject:
    account: Account
    day: int
    now: datetime  # when a transaction or repayment that is being considered would happen
    is_live: bool
    priors: Priors | None

    @property
    def dated(self) -> dict[str, Any]:
        return {"as_of": date_of(self.day), "clock": "today" if self.is_live else "book"}

    def copy_of_book(self) -> Book:
        return _decode_book(msgpack.encode(self.account.book))

    def assess(
        self, books: Sequence[Book], predictor: Predictor, reasons: bool = True
    ) -> list[Assessment]:
        named = [(self.account.user_id, book) for book in books]
        return assess_books(named, predictor, self.day, self.priors, reasons)

    def score(self, assessment: Assessment) -> Score:
        return Score.model_validate(as_outputs([assessment])[0] | self.dated)


class Question(NamedTuple):
    """What is needed of the model, so that many questions can share one call."""

    views: list[View]
    answer: Callable[[Estimates], Any]


def subject_from(
    store: ClockedStore,
    user_id: str,
    stored: bytes | None,
    calendar: Calendar,
    priors: Priors | None,
    may_be_new: bool = False,
) -> Subject:
    """Now is the worker's own day: any later one would count days whose repayments are unread."""
    account = Account(user_id, calendar, record_from(stored) if stored else None)
    if account.record.erased_at:
        raise ErasedError(f"user {user_id!r} was erased")
    if not (account.record.event_count or may_be_new):
        raise NoAccountError(f"there is no account for user {user_id!r}")
    wall_time = datetime.now(UTC)
    today = calendar.day(wall_time)
    day = max(store.clock_day(user_id), account.record.day) or today
    now = wall_time if day == today else calendar.start(day) + timedelta(hours=12)
    # After the last event, since transactions of one moment do not see each other.
    now = max(now, account.last[0] + timedelta(milliseconds=1))
    return Subject(account, day, now, day >= today, priors)


def current_score(subject: Subject) -> Question:
    account = subject.account
    standing = standing_of(account.book, subject.day, subject.priors)

    def answer(said: Estimates) -> Score:
        return subject.score(
            assess(account.user_id, standing, said.outlooks[0], said.model_version)
        )

    return Question([view_of(account.book, standing.now)], answer)


def predict_one(predictor: Predictor, inputs: ModelInputs) -> Floats:
    """(candidates, OUTPUT_COLUMNS) for a batch of one view."""
    delays: Floats = predictor.predict([inputs])[0][0]
    if not np.isfinite(delays).all():
        raise DuecastError(f"model {predictor.model_version} returned a value that is not a number")
    return delays


def delay_of(outputs: Sequence[float]) -> Delay:
    named = dict(zip(OUTPUT_COLUMNS, outputs, strict=True))
    return Delay(
        expected_delay_days=named["mean_days"],
        median_delay_days=named["median_days"],
        p_late_5=named["p_late_5"],
        p_late_30=named["p_late_30"],
    )
