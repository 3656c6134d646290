"""The credit score (Eq. 12 to 17) and the reasons that it is not higher."""

from collections.abc import Sequence
from decimal import Decimal
from operator import attrgetter

from msgspec import Struct

from duecast.core.aging import Aging, Status
from duecast.core.debt import DEFAULT_AFTER_DAYS
from duecast.core.units import decimal_of

DEFAULT_CAP = 300
NEWCOMER_SCORE = 500
NO_SUCH_CAUSE = -1.0
_points = attrgetter("points")


class Reason(Struct, gc=False):
    code: str
    text: str
    points: int


class Assessment(Struct, gc=False):
    """The fields that scores.csv and score-updated share."""

    user_id: str
    score: int
    potential_risk: float
    actual_risk: float
    p_late_30: float
    open_amount: Decimal
    currency: str
    days_past_due: int
    status: Status
    thin_file: bool
    reasons: list[Reason]
    model_version: str
    other_open_amounts: dict[str, Decimal]  # not in scores.csv


def score_of(risk: float, in_default: bool = False) -> int:
    """Eq. 14 to 17, with the bounds of Eq. 17 fixed at raw scores of 0 and 1."""
    score = round(1000 * ((2 - risk) ** 10 - 1) / 1023) if risk < 1 else 0
    return DEFAULT_CAP if in_default and score > DEFAULT_CAP else score


def risk_of(score: float) -> float:
    return float(2 - (1 + 1023 * score / 1000) ** 0.1)


NEWCOMER_RISK = risk_of(NEWCOMER_SCORE)


def assess(user_id: str, aging: Aging, outlook: Sequence[float], model_version: str) -> Assessment:
    """`outlook` is the model's part: Eq. 12, `p_late_30` and, if reasons are wanted, Eq. 12 for
    each of the two delay model's counterfactuals.
    """
    potential = NEWCOMER_RISK if aging.thin_file else outlook[0]
    if aging.prior_score:
        potential = risk_of(aging.prior_score)
    actual = min(aging.overdue_risk + aging.write_off_risk, 1.0)
    score = score_of(potential + actual, aging.status == "default")
    others = aging.other_open_e4
    return Assessment(
        user_id,
        score,
        potential,
        actual,
        outlook[1],
        decimal_of(aging.open_e4),
        aging.currency,
        aging.days_past_due,
        aging.status,
        aging.thin_file,
        _reasons(aging, potential, score, outlook[2], outlook[3]) if len(outlook) > 2 else [],
        model_version,
        {currency: decimal_of(e4) for currency, e4 in others.items()} if others else {},
    )


def _reasons(
    aging: Aging, potential: float, score: int, history_risk: float, overdue_risk: float
) -> list[Reason]:
    """Each cause with the points that the score would gain without it, the costliest first."""
    overdue, written_off, causes = aging.overdue_risk, aging.write_off_risk, []
    if history_risk != NO_SUCH_CAUSE:
        gain = score_of(history_risk + overdue + written_off, aging.status == "default") - score
        if gain > 0 and aging.thin_file:
            causes.append(Reason("no_history", "No transaction has been repaid yet.", gain))
        elif gain > 0:
            causes.append(Reason("late_history", "Earlier transactions were repaid late.", gain))
    if aging.status == "current":
        return causes

    days = aging.days_past_due
    all_paid = score_of(potential if overdue_risk == NO_SUCH_CAUSE else overdue_risk)
    if days:
        text = f"A payment is {days} day{'s' * (days > 1)} past due."
        without = score_of(potential + written_off, True) if aging.written_off else all_paid
        causes.append(Reason("past_due", text, without - score))
    if aging.written_off:
        text = "A debt was written off in the past year."
        without = score_of(potential + overdue, days > DEFAULT_AFTER_DAYS) if days else all_paid
        causes.append(Reason("written_off", text, without - score))
        if days:  # either one may hold the score at the cap, and hide what the other costs
            text = "Debts are both written off and past due."
            causes.append(Reason("unpaid_debts", text, all_paid - score))
    causes.sort(key=_points, reverse=True)
    return [cause for cause in causes if cause.points > 0]
