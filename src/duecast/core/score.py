"""The credit score (Eq. 12 to 17) and the reasons that it is not higher."""

from collections.abc import Sequence
from decimal import Decimal
from typing import TypedDict

from duecast.core.debt import DEFAULT_AFTER_DAYS
from duecast.core.standing import Standing, Status

DEFAULT_CAP = 300
NEWCOMER_SCORE = 500
NO_SUCH_CAUSE = -1.0


class Reason(TypedDict):
    code: str
    text: str
    points: int


class Assessment(TypedDict):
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


def score_of(risk: float, in_default: bool = False) -> int:
    """Eq. 14 to 17, with the bounds of Eq. 17 fixed at raw scores of 0 and 1."""
    score = round(1000 * ((2 - min(risk, 1.0)) ** 10 - 1) / 1023)
    return min(score, DEFAULT_CAP) if in_default else score


def risk_of(score: float) -> float:
    return float(2 - (1 + 1023 * score / 1000) ** 0.1)


NEWCOMER_RISK = risk_of(NEWCOMER_SCORE)


def assess(
    user_id: str, standing: Standing, outlook: Sequence[float], model_version: str
) -> Assessment:
    """`outlook` is the model's part: Eq. 12, `p_late_30` and, if reasons are wanted, Eq. 12 for
    each of the two `core.counterfactuals`.
    """
    curve_risk, p_late_30, *without = outlook
    potential = NEWCOMER_RISK if standing.thin_file else curve_risk
    if standing.prior_score:
        potential = risk_of(standing.prior_score)
    actual = min(standing.overdue_risk + standing.write_off_risk, 1.0)
    status = standing.status
    score = score_of(potential + actual, status == "default")
    return {
        "user_id": user_id,
        "score": score,
        "potential_risk": potential,
        "actual_risk": actual,
        "p_late_30": p_late_30,
        "open_amount": standing.open_amount,
        "currency": standing.currency,
        "days_past_due": standing.days_past_due,
        "status": status,
        "thin_file": standing.thin_file,
        "reasons": _reasons(standing, potential, score, *without) if without else [],
        "model_version": model_version,
    }


def _reasons(
    standing: Standing, potential: float, score: int, history_risk: float, overdue_risk: float
) -> list[Reason]:
    """Each cause with the points that the score would gain without it, the costliest first."""
    overdue, written_off = standing.overdue_risk, standing.write_off_risk
    days, causes = standing.days_past_due, []
    long_overdue = days > DEFAULT_AFTER_DAYS
    if history_risk != NO_SUCH_CAUSE:
        without = score_of(
            history_risk + overdue + written_off, long_overdue or standing.written_off
        )
        if standing.thin_file:
            causes.append(("no_history", "No transaction has been repaid yet.", without))
        else:
            causes.append(("late_history", "Earlier transactions were repaid late.", without))

    all_paid = score_of(potential if overdue_risk == NO_SUCH_CAUSE else overdue_risk)
    if days:
        text = f"A payment is {days} day{'s' * (days > 1)} past due."
        without = score_of(potential + written_off, True) if standing.written_off else all_paid
        causes.append(("past_due", text, without))
    if standing.written_off:
        without = score_of(potential + overdue, long_overdue) if days else all_paid
        causes.append(("written_off", "A debt was written off in the past year.", without))
        if days:  # either one may hold the score at the cap, and hide what the other costs
            causes.append(("unpaid_debts", "Debts are both written off and past due.", all_paid))

    if len(causes) > 1:
        causes.sort(key=lambda cause: -cause[2])
    return [
        {"code": code, "text": text, "points": without - score}
        for code, text, without in causes
        if without > score
    ]
