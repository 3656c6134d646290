"""Why a score is not higher, in the user's own money and days."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from math import log2

from msgspec import Struct

from duecast.core.aging import Aging
from duecast.core.arrears import PROBATION_DAYS, Amounts, UsualDebts
from duecast.core.calendar import date_of
from duecast.core.events import NO_CURRENCY
from duecast.core.units import ONE_E4

MOST_REASONS, FEWEST_POINTS = 4, 5


class Cause(IntEnum):
    """A reason's points are what the score would gain if it were as the comment says."""

    PAST_DUE = 0  # all that is overdue was paid on its due day
    WRITTEN_OFF = 1  # what was written off was paid on its due day
    LATE_HISTORY = 2  # every late repayment was made on its due day
    PROBATION = 3  # the last default was cleared over 90 days ago
    EXPOSURE = 4  # what is not yet due was never drawn
    THIN_EVIDENCE = 5  # one more usual debt was repaid today, on time
    UNPAID_DEBTS = 6  # the first five together, where they hide each other's cost


class Reason(Struct, gc=False):
    code: str
    text: str
    points: int


def reasons_for(aging: Aging, usual: UsualDebts, costs: Sequence[int]) -> list[Reason]:
    """Each cost is `points * len(Cause) + cause`. A 0 ends them."""
    reasons = []
    for cost in costs:
        if not cost:
            break
        code, describe = _CAUSES[cost % _CAUSE_COUNT]
        if describe is _thin_evidence and aging.thin_file:
            code = "no_history"
        reasons.append(Reason(code, describe(aging, usual), cost // _CAUSE_COUNT))
    return reasons


def _probation(aging: Aging, usual: UsualDebts) -> str:
    cure = aging.arrears.last_cure(usual) if aging.arrears else None
    assert cure
    return (
        f"{_sums(cure[1])} was over 90 days past due on {date_of(cure[0])}, "
        f"so the default stands until {date_of(cure[0] + PROBATION_DAYS)}."
    )


def _past_due(aging: Aging, _: UsualDebts) -> str:
    oldest = "up to " * (aging.days_past_due != aging.fewest_days_past_due)
    return f"{_sums(aging.overdue_e4)} is {oldest}{_days(aging.days_past_due)} past due."


def _written_off(aging: Aging, _: UsualDebts) -> str:
    return f"{_sums(aging.lost_e4 or {})} was written off in the past year."


def _late_history(aging: Aging, usual: UsualDebts) -> str:
    row = aging.evidence[0]
    if len(aging.evidence) > 1:
        late = (each for each in aging.evidence if each.worst.days)
        row = max(late, key=lambda each: each.worst.rank - log2(usual.size_e4(each.currency)) / 2)
    return _cleared_late(row.worst.amount_e4, row.currency, row.worst.days)


@lru_cache(1024)
def _cleared_late(amount_e4: int, currency: str, days: int) -> str:
    amount = money_text(amount_e4, currency)
    return f"Earlier debts were cleared late, such as {amount} by {_days(days)}."


def _exposure(aging: Aging, _: UsualDebts) -> str:
    facts = [
        f"{money_text(row.owed_e4, row.currency)} is owed{_on_limit(row.limit_e4)}."
        for row in aging.evidence
        if row.owed_e4
    ]
    return " ".join(facts)


@lru_cache(1024)
def _on_limit(limit_e4: int | None) -> str:
    return "" if limit_e4 is None else f" on a limit of {money_text(limit_e4, NO_CURRENCY)}"


def _thin_evidence(aging: Aging, _: UsualDebts) -> str:
    repaid = {each.currency: each.repaid_e4 for each in aging.evidence if each.repaid_e4}
    if not repaid:
        return "No transaction has been repaid yet."
    return f"The record is short or old: {_sums(repaid)} has been repaid in all."


def _unpaid_debts(aging: Aging, usual: UsualDebts) -> str:
    facts = [_past_due(aging, usual)] if aging.days_past_due else []
    if aging.lost_e4:
        facts.append(_written_off(aging, usual))
    if not facts and any(each.owed_e4 for each in aging.evidence):
        facts.append(_exposure(aging, usual))
    return " ".join([*facts, "This is the cost of all debts and lateness together."])


def _sums(amounts: Amounts) -> str:
    return " plus ".join([money_text(e4, currency) for currency, e4 in amounts.items() if e4])


def money_text(amount_e4: int, currency: str) -> str:
    whole, fraction = divmod(amount_e4, ONE_E4)
    return f"{whole:,}{_ending(fraction, currency)}"


@lru_cache(1024)
def _ending(fraction_e4: int, currency: str) -> str:
    decimals = f".{fraction_e4:04}".removesuffix("00") if fraction_e4 else ""
    return decimals if currency == NO_CURRENCY else f"{decimals} {currency}"


def _days(count: int) -> str:
    return "1 day" if count == 1 else f"{count} days"


_SENTENCES = (
    _past_due,
    _written_off,
    _late_history,
    _probation,
    _exposure,
    _thin_evidence,
    _unpaid_debts,
)
_CAUSES = [(cause.name.lower(), say) for cause, say in zip(Cause, _SENTENCES, strict=True)]
_CAUSE_COUNT = len(Cause)
