"""What a user owes on a day and how overdue it is: all of the score that needs no model."""

from typing import Literal

from msgspec import Struct

from duecast.core.cohorts import Priors
from duecast.core.debt import DEFAULT_AFTER_DAYS, MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS
from duecast.core.profile import CreditProfile
from duecast.core.units import DAY_US

Status = Literal["current", "overdue", "default"]


class Aging(Struct, gc=False):
    now_local_us: int  # the moment at which the model looks at the user
    days_past_due: int
    oldest_overdue: str | None
    overdue_risk: float  # Eq. 13, for what is past due
    write_off_risk: float  # Eq. 13, for what was written off
    written_off: bool
    thin_file: bool
    status: Status
    currency: str
    open_e4: int
    other_open_e4: dict[str, int]
    wake_day: int  # the next day on which this changes with no event; 0 for never
    prior_score: int | None = None  # of a thin file whose cohort is known


def aging_of(profile: CreditProfile, day: int, priors: Priors | None = None) -> Aging:
    days_past_due, oldest, overdue_days, wake_day = 0, None, 0.0, 0
    for due_day, _, _, transaction_id in profile.by_due_day:
        debt = profile.debts[transaction_id]
        if not debt.unpaid_e4:
            continue
        if due_day >= day:
            wake_day = wake_day or due_day + 1
            break
        if oldest is None:
            days_past_due, oldest, wake_day = day - due_day, transaction_id, day + 1
        overdue_days += debt.share(debt.unpaid_e4) * min(day - due_day, MAX_DELAY_DAYS)

    owed_e4 = {}
    for currency, exposure in profile.exposures.items():
        owed_e4[currency] = exposure.owed_e4
    write_off_risk, forgiven_day = 0.0, profile.default_until_day
    for transaction_id in profile.written_off:
        debt = profile.debts[transaction_id]
        owed_e4[debt.transaction.currency] -= debt.written_off_e4
        if day < debt.write_off_day + WRITE_OFF_MEMORY_DAYS:
            write_off_risk += debt.share(debt.written_off_e4)
            forgiven_day = min(forgiven_day, debt.write_off_day + WRITE_OFF_MEMORY_DAYS)
    if day < forgiven_day:
        wake_day = min(wake_day or forgiven_day, forgiven_day)

    status: Status = "overdue" if days_past_due else "current"
    if day < profile.default_until_day or days_past_due > DEFAULT_AFTER_DAYS:
        status = "default"
    open_e4 = owed_e4.pop(profile.currency, 0)
    # Time stands still for a user with nothing overdue, so their last update stays exactly right.
    now_local_us = max(profile.local_us, day * DAY_US) if days_past_due else profile.local_us
    return Aging(
        now_local_us,
        days_past_due,
        oldest,
        overdue_days / MAX_DELAY_DAYS,
        write_off_risk,
        day < profile.default_until_day,
        not profile.history.count,
        status,
        profile.currency,
        open_e4,
        owed_e4 and {currency: owed for currency, owed in owed_e4.items() if owed},
        wake_day,
        priors.score(profile.attributes) if priors and profile.attributes else None,
    )
