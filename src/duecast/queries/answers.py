"""What can be asked about a user, and the answers. The OpenAPI description is made from these."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from duecast.core.aging import Status
from duecast.core.events import MAX_AMOUNT, MAX_ID_LENGTH

MAX_TERMS_DAYS = 3660

UserId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, pattern=r"\S")]
Money = Annotated[Decimal, Field(ge=0, lt=MAX_AMOUNT, decimal_places=4)]


class Shape(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Dated(Shape):
    as_of: date
    """The day that the answer speaks of."""
    clock: Literal["today", "book"]
    """`book`: the book's own clock stands before today, as in a replay or with no worker."""


class Reason(Shape):
    code: str
    text: str
    points: int
    """What it costs."""


class Score(Dated):
    """The fields of score-updated."""

    user_id: str
    score: int
    """500 is even odds against delinquency, and 50 points double them."""
    p_delinquent: float
    """The chance that a material amount passes 30 days past due within 90 days; 1 while one is."""
    trust_scf_score: int
    """The paper's score, from the two risks."""
    potential_risk: float
    actual_risk: float
    p_late_30: float
    open_amount: Decimal
    currency: str
    other_open_amounts: dict[str, Decimal]
    credit_balance: Decimal
    """Paid or credited beyond what was owed."""
    other_credit_balances: dict[str, Decimal]
    days_past_due: int
    status: Status
    thin_file: bool
    reasons: list[Reason]
    model_version: str
    recommended_limit: Decimal
    """What the policy would let the user owe, in `currency`."""
    incomplete: bool
    """A record of the user was refused, or their past is still arriving: figures may be wrong."""


class Delay(Shape):
    """A summary of the distribution of days past due."""

    expected_delay_days: float
    median_delay_days: float
    p_late_5: float
    p_late_30: float


class CurvePoint(Delay):
    utilization: float


class Influence(Shape):
    transaction_id: str
    created_at: datetime
    amount: Decimal
    currency: str
    state: Literal["open", "settled", "written_off", "cancelled"]
    days_late: int
    score_without: int
    """The score had this transaction never been made."""
    points: int
    """The score less `score_without`: negative if the transaction harms it."""


class OpenTransaction(Shape):
    transaction_id: str
    created_at: datetime
    due_on: date
    amount: Decimal
    unpaid: Decimal
    written_off: Decimal
    currency: str
    days_past_due: int
    score_if_repaid: int
    """The score if this one alone were paid in full now."""
    points_if_repaid: int


class OpenTransactions(Score):
    open_count: int
    open_transactions: list[OpenTransaction]
    """One page, the most pressing first."""


class Explanation(OpenTransactions):
    delay_curve: list[CurvePoint]
    """For a next transaction on the user's usual terms."""
    usual_utilization: float
    transaction_count: int
    examined_count: int
    """How many transactions were taken out in turn."""
    influences: list[Influence]
    """Those of them that move the score most."""


class Proposal(Shape):
    """A transaction that is being considered."""

    model_config = ConfigDict(extra="forbid")

    user_id: UserId
    amount: Annotated[Money, Field(gt=0)]
    """Best sent as a string, such as "1200.50"."""
    terms_days: Annotated[int, Field(ge=0, le=MAX_TERMS_DAYS, strict=True)]
    currency: Annotated[str, Field(pattern="^[A-Za-z]{3}$")] | None = None
    """Default: that of the user's first transaction."""


class Draw(Proposal):
    credit_limit: Money | None = None
    """Default: that of the user's newest transaction in this currency."""
    attributes: dict[str, str] | None = None
    """As in transaction-created. They can name a newcomer's cohort."""
    max_p_late: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Asks whether this draw's chance of lateness stays within this."""
    late_days: Literal[5, 30] = 30
    """Lateness means more days past due than this."""


class LargestAmount(Shape):
    amount: Decimal
    """The lower of the credit limit and the recommended one, less what is owed and held."""
    limited_by: Literal["risk", "credit_limit"]


class WhatIf(Dated):
    user_id: str
    amount: Decimal
    currency: str
    credit_limit: Decimal | None
    created_at: datetime
    due_at: datetime
    utilization: float
    predicted_delay: Delay
    within_max_p_late: bool | None
    score_before: int | None
    """Null for a user with no account."""
    after: Score
    largest_amount: LargestAmount
    model_version: str
