"""What a user owes on a day and how overdue it is: all of the score that needs no model."""

from typing import Literal

from msgspec import Struct

from duecast.core.arrears import DELINQUENT_AFTER_DAYS, PROBATION_DAYS, Amounts, Arrears, arrears_of
from duecast.core.cohorts import Priors
from duecast.core.debt import DEFAULT_AFTER_DAYS, MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS
from duecast.core.evidence import MEMORY_DAYS, EvidenceRow
from duecast.core.profile import CreditProfile
from duecast.core.units import DAY_US

Status = Literal["current", "overdue", "default"]
SILENCE_DAYS = 90  # a silent user's evidence fades, and is published this often


class Aging(Struct, gc=False):
    day: int
    now_local_us: int  # the moment at which the transformer looks at the user
    days_past_due: int
    fewest_days_past_due: int  # of the debts that are
    oldest_overdue: str | None
    overdue_e4: Amounts
    actual_risk: float  # Eq. 13, for what is past due or was written off
    written_off: bool  # any amount, within a year
    thin_file: bool
    currency: str
    open_e4: int
    other_open_e4: dict[str, int]
    evidence: list[EvidenceRow]
    wake_day: int  # the next day on which to score the user if no event comes; 0 for never
    prior_score: int | None  # where the user's cohort is known
    arrears: Arrears | None = None
    lost_e4: Amounts | None = None  # written off within a year
    credit_e4: Amounts | None = None

    @property
    def any_default(self) -> bool:
        """However small the amount. This is what caps the paper's score."""
        return self.written_off or self.days_past_due > DEFAULT_AFTER_DAYS


def aging_of(profile: CreditProfile, day: int, priors: Priors | None = None) -> Aging:
    if profile.disputed:
        profile = profile.with_disputes_excused(day)
    days_past_due, fewest_days, oldest, overdue_days, wake_day = 0, 0, None, 0.0, 0
    overdue_e4: dict[str, int] = {}
    for due_day, _, _, transaction_id in profile.by_due_day:
        debt = profile.debts[transaction_id]
        if not debt.unpaid_e4:
            continue
        if due_day >= day:
            wake_day = wake_day or due_day + 1
            break
        fewest_days, currency = day - due_day, debt.transaction.currency
        if oldest is None:
            days_past_due, oldest, wake_day = fewest_days, debt.transaction.transaction_id, day + 1
        overdue_days += debt.share(debt.unpaid_e4) * min(fewest_days, MAX_DELAY_DAYS)
        overdue_e4[currency] = overdue_e4.get(currency, 0) + debt.unpaid_e4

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

    last_day = profile.local_us // DAY_US
    silence_day = day + SILENCE_DAYS - (day - last_day) % SILENCE_DAYS
    if wake_day > silence_day or (
        not wake_day
        and (day < last_day + MEMORY_DAYS or day < profile.default_until_day + MEMORY_DAYS)
    ):
        wake_day = silence_day

    evidence = profile.evidence
    if profile.default_until_day:
        evidence = {currency: each.forgiven_by(day) for currency, each in evidence.items()}
    open_e4 = owed_e4.pop(profile.currency, 0)
    # The transformer's time stands still for a user with nothing overdue.
    now_local_us = max(profile.local_us, day * DAY_US) if days_past_due else profile.local_us
    aging = Aging(
        day,
        now_local_us,
        days_past_due,
        fewest_days,
        oldest,
        overdue_e4,
        overdue_days / MAX_DELAY_DAYS + write_off_risk,
        day < profile.default_until_day,
        not profile.history.count,
        profile.currency,
        open_e4,
        owed_e4 and {currency: owed for currency, owed in owed_e4.items() if owed},
        [each.row(currency) for currency, each in evidence.items()],
        wake_day,
        priors.score(profile.attributes) if priors and profile.attributes else None,
    )
    if profile.credits:
        aging.credit_e4 = {name: sum(e4.values()) for name, e4 in profile.credits.items()}
    on_probation = profile.cures and day <= profile.cures[-1][0] + PROBATION_DAYS
    if days_past_due > DELINQUENT_AFTER_DAYS or aging.written_off or on_probation:
        aging.arrears = arrears_of(evidence, day, profile.cures)
        if aging.written_off:
            aging.lost_e4 = {name: e4 for name, each in evidence.items() if (e4 := each.lost_e4)}
        for cure_day, _ in aging.arrears.cures[:1]:
            aging.wake_day = min(wake_day, cure_day + PROBATION_DAYS + 1)
    return aging
