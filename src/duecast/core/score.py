"""What is published of a user on a day: the score, the paper's score and what is owed."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct

from duecast.core.aging import Aging, Status
from duecast.core.arrears import Amounts, UsualDebts
from duecast.core.reasons import Reason, reasons_for
from duecast.core.trust_scf import NEWCOMER_RISK, risk_of, score_of
from duecast.core.units import decimal_of

_NOTHING = decimal_of(0)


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
    p_delinquent: float
    trust_scf_score: int
    other_open_amounts: dict[str, Decimal]
    credit_balance: Decimal
    other_credit_balances: dict[str, Decimal]


def assess(
    user_id: str,
    aging: Aging,
    outlook: Sequence[float],
    p_delinquent: float,
    rating: Sequence[int],
    usual: UsualDebts,
    model_version: str,
) -> Assessment:
    """`outlook` is the transformer's part: Eq. 12 and `p_late_30`.

    `rating` is the scorecard's: the score, 1 for default, and the costs that `reasons_for` takes.
    """
    status: Status = "default" if rating[1] else "overdue" if aging.days_past_due else "current"
    potential = outlook[0]
    if aging.thin_file:
        potential = risk_of(aging.prior_score) if aging.prior_score else NEWCOMER_RISK
    actual, others = aging.actual_risk if aging.actual_risk < 1 else 1.0, aging.other_open_e4
    credits = _decimals(aging.credit_e4) if aging.credit_e4 else {}
    return Assessment(
        user_id,
        rating[0],
        potential,
        actual,
        outlook[1],
        decimal_of(aging.open_e4),
        aging.currency,
        aging.days_past_due,
        status,
        aging.thin_file,
        reasons_for(aging, usual, rating[2:]),
        model_version,
        p_delinquent,
        score_of(potential + actual, aging.any_default),
        _decimals(others) if others else {},
        credits.pop(aging.currency, _NOTHING),
        credits,
    )


def _decimals(amounts: Amounts) -> dict[str, Decimal]:
    return {currency: decimal_of(e4) for currency, e4 in amounts.items()}
