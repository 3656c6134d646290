"""A request for credit and its answer, as the API has them."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

from pydantic import ConfigDict, Field

from duecast.core.decision import Verdict
from duecast.queries.answers import Delay, Proposal, Shape, UserId

RequestId = UserId


class DecisionRequest(Proposal):
    request_id: RequestId
    """Give the transaction this id too. The same request again gets the same answer."""


class DecisionReason(Shape):
    model_config = ConfigDict(from_attributes=True)

    code: str
    text: str


class DecisionAnswer(Shape):
    model_config = ConfigDict(from_attributes=True)

    request_id: str
    user_id: str
    amount: Decimal
    currency: str
    terms_days: int
    decision: Verdict
    available_amount: Decimal
    """Before this request."""
    reasons: list[DecisionReason]
    """The main one first. An approval has none."""
    score: int
    p_delinquent: float
    predicted_delay: Delay
    expected_loss: Decimal
    """The amount, times its chance of passing 90 days late, times the loss given default."""
    policy_version: str
    model_version: str
    as_of: date
    decided_at: datetime
    hold_expires_at: Annotated[datetime | None, Field(description="For an approval.")]


class RecentDecisions(Shape):
    decisions: list[DecisionAnswer]
    """Up to 50, the newest first."""
