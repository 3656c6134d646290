"""Why a score is what it is. Each figure is the score of a book in which one thing differs."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal

import numpy as np
from msgspec import msgpack

from duecast.core.book import Book
from duecast.core.calendar import date_of
from duecast.core.debt import MAX_DELAY_DAYS, Debt
from duecast.core.events import Event, Repayment
from duecast.core.standing import standing_of
from duecast.core.view import stack_views, view_of
from duecast.engine.answers import (
    CurvePoint,
    Explanation,
    Influence,
    OpenTransaction,
    OpenTransactions,
)
from duecast.engine.export import full_history
from duecast.engine.ports import Predictor, Store
from duecast.engine.subject import Subject, delay_of, predict_one

CURVE_UTILIZATIONS = np.arange(1, 21) / 20
OPEN_PER_PAGE = 20
EXAMINED_OF_EACH_KIND = 8  # the most pressing open, the latest paid, and the newest
SHOWN_INFLUENCES = 8
# Taking out an archived transaction means folding the user's whole history again.
MAX_REFOLDED_EVENTS = 50_000
BOOKS_AT_ONCE = 32


def explain(
    subject: Subject, store: Store, predictor: Predictor, open_limit: int = OPEN_PER_PAGE
) -> Explanation:
    book = subject.account.book
    current = open_transactions(subject, predictor, limit=open_limit)
    view = view_of(book, standing_of(book, subject.day).now)
    curve = predict_one(predictor, stack_views([view], CURVE_UTILIZATIONS))

    examined = list(_without_each(subject, store))
    scores = subject.assess([without for _, without in examined], predictor, reasons=False)
    influences = [
        _influence(debt, subject.day, current.score, without.score)
        for (debt, _), without in zip(examined, scores, strict=True)
        if without.score != current.score
    ]
    influences.sort(key=lambda each: -abs(each.points))
    return Explanation(
        **dict(current),
        delay_curve=[
            CurvePoint(utilization=utilization, **dict(delay_of(outputs)))
            for utilization, outputs in zip(CURVE_UTILIZATIONS, curve.tolist(), strict=False)
        ],
        usual_utilization=book.habit.utilization,
        transaction_count=book.habit.transactions,
        examined_count=len(examined),
        influences=influences[:SHOWN_INFLUENCES],
    )


def open_transactions(
    subject: Subject, predictor: Predictor, offset: int = 0, limit: int = OPEN_PER_PAGE
) -> OpenTransactions:
    book = subject.account.book
    page = _most_pressing(book, subject.day)[offset : offset + limit]
    assessments, debts = [], [None, *page]
    for start in range(0, len(debts), BOOKS_AT_ONCE):
        some = debts[start : start + BOOKS_AT_ONCE]
        books = [_repaid(subject, debt) if debt else book for debt in some]
        assessments += subject.assess(books, predictor)
    current, *repaid = assessments
    rows = [
        OpenTransaction(
            transaction_id=debt.transaction.transaction_id,
            created_at=debt.transaction.created_at,
            due_on=date_of(debt.due_day),
            amount=debt.transaction.amount,
            unpaid=debt.unpaid,
            written_off=debt.written_off,
            currency=debt.transaction.currency,
            days_past_due=max(subject.day - debt.due_day, 0),
            score_if_repaid=after.score,
            points_if_repaid=after.score - current.score,
        )
        for debt, after in zip(page, repaid, strict=True)
    ]
    score = subject.score(current)
    return OpenTransactions(**dict(score), open_count=len(book.debts), open_transactions=rows)


def _most_pressing(book: Book, day: int) -> list[Debt]:
    """By their part in Eq. 13, then by due date."""
    return sorted(
        (book.debts[transaction_id] for *_, transaction_id in book.by_due_day),
        key=lambda debt: (
            -debt.share(debt.unpaid + debt.written_off) * min(_days_late(debt, day), MAX_DELAY_DAYS)
        ),
    )


def _repaid(subject: Subject, debt: Debt) -> Book:
    book, drawn = subject.copy_of_book(), debt.transaction
    payment = Repayment("in full", drawn.transaction_id, drawn.user_id, subject.now)
    book.apply(payment, subject.account.calendar, voided=())
    return book


def _without_each(subject: Subject, store: Store) -> Iterator[tuple[Debt, Book]]:
    """The likeliest transactions to matter, each with the book as it would be without it."""
    account, record = subject.account, subject.account.record

    def fold(base: bytes, events: Sequence[Event], left_out: str = "") -> Book:
        book = msgpack.decode(base, type=Book) if base else Book()
        for event in events:
            if event.transaction_id != left_out:
                debt = book.apply(event, account.calendar, record.voided)
                if debt and not left_out:
                    touched[event.transaction_id] = debt
        return book

    touched: dict[str, Debt] = {}
    recent = sorted(account.recent_events().values(), key=attrgetter("order"))
    fold(record.base, recent)
    closed = [debt for key, debt in reversed(touched.items()) if key not in account.book.debts]
    kinds = (
        _most_pressing(account.book, subject.day),
        sorted(closed, key=lambda debt: -_days_late(debt, subject.day)),
        list(reversed(touched.values())),
    )
    suspects = {
        debt.transaction.transaction_id: debt
        for kind in kinds
        for debt in kind[:EXAMINED_OF_EACH_KIND]
    }

    refolds_left = MAX_REFOLDED_EVENTS // max(record.event_count, 1)
    history: list[Event] = []
    for transaction_id, debt in suspects.items():
        if debt.transaction.order > record.base_until:
            yield debt, fold(record.base, recent, transaction_id)
        elif refolds_left:
            refolds_left -= 1
            history = history or full_history(store, account)[0]
            yield debt, fold(b"", history, transaction_id)


def _days_late(debt: Debt, day: int) -> int:
    if debt.write_off_day:
        return MAX_DELAY_DAYS
    return max((day if debt.unpaid else int(debt.paid)) - debt.due_day, 0)


def _influence(debt: Debt, day: int, score: int, score_without: int) -> Influence:
    state: Literal["open", "settled", "written_off", "cancelled"] = "open"
    if debt.write_off_day:
        state = "written_off"
    elif not debt.unpaid:
        state = "settled" if debt.paid_at else "cancelled"
    return Influence(
        transaction_id=debt.transaction.transaction_id,
        created_at=debt.transaction.created_at,
        amount=debt.transaction.amount,
        currency=debt.transaction.currency,
        state=state,
        days_late=_days_late(debt, day),
        score_without=score_without,
        points=score - score_without,
    )
