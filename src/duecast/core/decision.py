"""The policy's answer to one draw, with reasons that could go in a letter."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from duecast.core.aging import Status
from duecast.core.policy import Policy
from duecast.core.reasons import money_text
from duecast.core.units import ONE_E4

Verdict = Literal["approve", "review", "decline"]
MOST_REASONS = 4
MOST_HOLDS = 1000  # of one user


class Ground(Struct, frozen=True):
    code: str
    text: str


class Inputs(Struct):
    """All that a decision rests on, besides its request and policy. Money is in its currency."""

    score: int
    status: Status
    days_past_due: int  # 0 unless a material amount is past due
    score_reasons: list[Ground]
    p_late_30: float  # of this draw
    credit_limit: Decimal | None
    recommended_limit: Decimal
    owed: Decimal
    held: Decimal
    holds: int
    has_account: bool
    has_used_currency: bool
    is_incomplete: bool
    is_stale: bool

    @property
    def limit(self) -> Decimal:
        return min(each for each in (self.credit_limit, self.recommended_limit) if each is not None)

    @property
    def available(self) -> Decimal:
        return max(self.limit - self.owed - self.held, Decimal(0))


def decide(
    policy: Policy, user_id: str, amount: Decimal, currency: str, terms_days: int, inputs: Inputs
) -> tuple[Verdict, list[Ground]]:
    """Figures in doubt neither approve nor decline."""
    if user_id in policy.blocked_users:
        return "decline", [Ground("blocked", "Credit is not offered on this account.")]
    if doubts := _doubts(inputs, is_named=user_id in policy.fixed_limits):
        return "review", doubts
    if against := _against(policy, amount, currency, inputs):
        return "decline", against[:MOST_REASONS]
    band, cautions = policy.band_of(inputs.score), []
    if not (band and band.decision == "approve"):
        cautions += [
            Ground("score", "The payment record needs a closer look."),
            *inputs.score_reasons,
        ]
    if terms_days > policy.max_terms_days:
        cautions.append(
            Ground("terms", f"Terms of over {policy.max_terms_days} days need a review.")
        )
    if inputs.holds >= MOST_HOLDS:
        cautions.append(Ground("holds", "Too many earlier approvals are still unused."))
    return "review" if cautions else "approve", cautions[:MOST_REASONS]


def _doubts(inputs: Inputs, is_named: bool) -> list[Ground]:
    is_new = not (inputs.has_account or is_named)
    in_new_currency = inputs.has_account and not (inputs.has_used_currency or is_named)
    doubts = (
        (inputs.is_stale, "stale", "Our records of this account are not up to date."),
        (inputs.is_incomplete, "incomplete", "Our records of this account are not complete."),
        (is_new, "no_account", "We have no record of earlier credit."),
        (in_new_currency, "new_currency", "We have no record of earlier credit in this currency."),
    )
    return [Ground(code, text) for holds, code, text in doubts if holds]


def _against(policy: Policy, amount: Decimal, currency: str, inputs: Inputs) -> list[Ground]:
    def money(value: Decimal) -> str:
        return money_text(int(value * ONE_E4), currency)

    grounds = []
    if inputs.status == "default":
        grounds.append(Ground("default", "The account is in default."))
    elif inputs.days_past_due > policy.max_days_past_due:
        days = inputs.days_past_due
        grounds.append(
            Ground("days_past_due", f"A payment is {days} day{'s' * (days != 1)} past due.")
        )
    elif not policy.band_of(inputs.score):
        grounds.append(Ground("score", "The payment record does not meet our requirements."))
    elif inputs.p_late_30 > policy.max_p_late_30:
        text = "The payment record makes it too likely that this amount would be repaid late."
        grounds.append(Ground("likely_late", text))
    is_record = bool(grounds)
    if inputs.credit_limit == 0:
        grounds.append(Ground("no_limit", "The account has a credit limit of zero."))
    elif amount > inputs.available and (inputs.recommended_limit or not is_record):
        text = f"{money(amount)} is more than the {money(inputs.available)} that is available."
        if used := inputs.owed + inputs.held:
            text += f" {money(used)} is in use, of {money(inputs.limit)} in all."
        grounds.append(Ground("over_available", text))
    return grounds + inputs.score_reasons * is_record
