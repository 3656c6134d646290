"""Where a user stands on a day, by the rules alone: all of the score that needs no model."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from duecast.core.book import Book
from duecast.core.cohorts import Priors
from duecast.core.debt import DEFAULT_AFTER_DAYS, MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS, ZERO

Status = Literal["current", "overdue", "default"]


class Standing(Struct, gc=False):
    now: float  # the moment at which the model looks at the user
    days_past_due: int
    oldest_overdue: str | None
    overdue_risk: float  # Eq. 13, for what is past due
    write_off_risk: float  # Eq. 13, for what was written off
    written_off: bool
    thin_file: bool
    status: Status
    currency: str
    open_amount: Decimal
    other_open_amounts: dict[str, Decimal]
    wake_day: int  # the next day on which this changes with no event; 0 for never
    prior_score: int | None = None  # of a thin file whose cohort is known


def standing_of(book: Book, day: int, priors: Priors | None = None) -> Standing:
    days_past_due, oldest, overdue_days, wake_day = 0, None, 0.0, 0
    for due_day, _, _, transaction_id in book.by_due_day:
        debt = book.debts[transaction_id]
        if not debt.unpaid:
            continue
        if due_day >= day:
            wake_day = wake_day or due_day + 1
            break
        if oldest is None:
            days_past_due, oldest, wake_day = day - due_day, transaction_id, day + 1
        overdue_days += debt.share(debt.unpaid) * min(day - due_day, MAX_DELAY_DAYS)

    open_amounts = {}
    for currency, exposure in book.exposures.items():
        open_amounts[currency] = exposure.owed
    write_off_risk, forgiven_day = 0.0, book.default_until
    for transaction_id in book.written_off:
        debt = book.debts[transaction_id]
        open_amounts[debt.transaction.currency] -= debt.written_off
        if day < debt.write_off_day + WRITE_OFF_MEMORY_DAYS:
            write_off_risk += debt.share(debt.written_off)
            forgiven_day = min(forgiven_day, debt.write_off_day + WRITE_OFF_MEMORY_DAYS)
    if day < forgiven_day:
        wake_day = min(wake_day or forgiven_day, forgiven_day)

    status: Status = "overdue" if days_past_due else "current"
    if day < book.default_until or days_past_due > DEFAULT_AFTER_DAYS:
        status = "default"
    open_amount = open_amounts.pop(book.currency, ZERO)
    # Time stands still for a user with nothing overdue, so their last update stays exactly right.
    now = max(book.moment, day) if days_past_due else book.moment
    return Standing(
        now,
        days_past_due,
        oldest,
        overdue_days / MAX_DELAY_DAYS,
        write_off_risk,
        day < book.default_until,
        not book.history.count,
        status,
        book.currency,
        open_amount,
        open_amounts and {currency: owed for currency, owed in open_amounts.items() if owed},
        wake_day,
        priors.score(book.attributes) if priors and book.attributes else None,
    )
