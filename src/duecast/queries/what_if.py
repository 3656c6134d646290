"""What the stream would say if a user drew an amount now, and how much they could draw."""

from collections.abc import Mapping
from datetime import UTC, timedelta
from decimal import Decimal
from typing import NamedTuple
from uuid import uuid4

from duecast.core.account import Account
from duecast.core.aging import aging_of
from duecast.core.arrears import MATERIAL_SHARE
from duecast.core.debt import Debt
from duecast.core.events import TransactionCreated
from duecast.core.folding import draw as apply_draw
from duecast.core.folding import order_of
from duecast.core.hindsight import entries_of
from duecast.core.score import Assessment
from duecast.core.tokenizer import delay_row
from duecast.core.units import decimal_of, decimal_or_none, time_of
from duecast.models.score.scorecard import Scorecard
from duecast.queries.account_as_of import AccountAsOf, Question, delay_of
from duecast.queries.answers import Delay, Draw, LargestAmount, Proposal, WhatIf
from duecast.queries.limits import held, lenders_limit, owed
from duecast.schemas.records import Transaction
from duecast.state.decisions import Hold


class Appraised(NamedTuple):
    """Asks for an `Appraisal`."""

    proposal: Proposal

    @property
    def user_id(self) -> str:
        return self.proposal.user_id


class Appraisal(NamedTuple):
    as_of: AccountAsOf
    transaction: Transaction
    debt: Debt
    before: Assessment
    after: Assessment
    delay: Delay
    p_default: float  # that this draw passes 90 days late
    is_materially_overdue: bool
    recommended_limit: Decimal
    scorecard: Scorecard

    @property
    def currency(self) -> str:
        return self.transaction.currency


def appraisal(as_of: AccountAsOf, draw: Proposal) -> Question:
    account, profile = as_of.account, as_of.copy_of_profile()
    currency = (draw.currency or profile.currency).upper()
    limit, attributes = (
        (draw.credit_limit, draw.attributes) if isinstance(draw, Draw) else (None, None)
    )
    now = time_of(as_of.now_us)
    transaction = Transaction(
        uuid4().hex,
        account.user_id,
        now,
        draw.amount,
        currency,
        now.astimezone(account.calendar.zone) + timedelta(days=draw.terms_days),
        _last_limit(account, currency) if limit is None else limit,
        attributes,
    )
    drawn_row, (debt, *_) = apply_draw(profile, transaction.to_event(), account.calendar)
    agings = [aging_of(each, as_of.day, as_of.priors) for each in (account.profile, profile)]
    rows = [delay_row(account.profile, agings[0].now_local_us), drawn_row]
    if debt.unpaid_e4 < debt.transaction.amount_e4:  # the credit balance paid some of it
        rows.append(delay_row(profile, agings[1].now_local_us))
        agings.append(agings[1])

    def answer(
        assessments: list[Assessment], drawn: list[list[float]], card: Scorecard
    ) -> Appraisal:
        before, delay = assessments[0], delay_of(drawn[1])
        return Appraisal(
            as_of,
            transaction,
            debt,
            before,
            assessments[-1],
            delay,
            delay.p_late_30 * card.roll_rate,
            card.usual.debts_in(agings[0].overdue_e4) > MATERIAL_SHARE,
            as_of.recommended_limit(before, currency, card),
            card,
        )

    return Question(rows, agings, answer)


def what_if(draw: Draw, found: Appraisal, holds: Mapping[str, Hold]) -> WhatIf:
    as_of, transaction, currency = found.as_of, found.transaction, found.currency
    account, recommended = as_of.account, found.recommended_limit
    limit = lenders_limit(account, currency) if draw.credit_limit is None else draw.credit_limit
    lowest = recommended if limit is None else min(limit, recommended)
    available = max(lowest - owed(account, currency) - held(holds, currency), decimal_of(0))
    chance = found.delay.p_late_5 if draw.late_days == 5 else found.delay.p_late_30
    assert transaction.due_at
    return WhatIf(
        **as_of.dated,
        user_id=account.user_id,
        amount=transaction.amount,
        currency=currency,
        credit_limit=transaction.credit_limit,
        created_at=transaction.created_at,
        due_at=transaction.due_at.astimezone(UTC),
        utilization=found.debt.utilization,
        predicted_delay=found.delay,
        within_max_p_late=None if draw.max_p_late is None else chance <= draw.max_p_late,
        score_before=found.before.score if account.record.event_count else None,
        after=as_of.score(found.after, found.scorecard),
        largest_amount=LargestAmount(
            amount=available, limited_by="credit_limit" if lowest == limit else "risk"
        ),
        model_version=found.after.model_version,
    )


def _last_limit(account: Account, currency: str) -> Decimal | None:
    """What the user's next transaction would state."""
    profile = account.profile
    if currency in profile.exposures and profile.exposures[currency].limit_stands:
        return lenders_limit(account, currency)
    recent = sorted(account.history.recent_events(), key=order_of)
    known = [
        *entries_of(recent, account.fold.corrections),
        *(debt.transaction for debt in profile.debts.values()),
    ]
    drawn = [
        each for each in known if isinstance(each, TransactionCreated) and each.currency == currency
    ]
    return decimal_or_none(max(drawn, key=order_of).credit_limit_e4) if drawn else None
