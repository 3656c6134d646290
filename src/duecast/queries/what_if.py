"""What the stream would say if a user drew an amount now, and how much they could draw."""

from collections.abc import Callable
from datetime import UTC, timedelta
from decimal import ROUND_DOWN, Decimal
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from duecast.core.account import Account
from duecast.core.aging import aging_of
from duecast.core.events import TransactionCreated
from duecast.core.exposure import Exposure
from duecast.core.folding import draw as apply_draw
from duecast.core.folding import order_of
from duecast.core.hindsight import entries_of
from duecast.core.score import Assessment
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.tokens import Candidate, DelayOutput
from duecast.core.units import ONE_E4, decimal_of, decimal_or_none, time_of
from duecast.engine.ports import Predictor
from duecast.models.delay.inputs import DRAWN, stack_delay_rows
from duecast.queries.account_as_of import AccountAsOf, Question, delay_of, predict_one
from duecast.queries.answers import Draw, LargestAmount, WhatIf
from duecast.schemas.records import Transaction

Doubles = NDArray[np.float64]
ZERO, CENT = Decimal(0), Decimal("0.01")
GRID_POINTS = 96


def what_if(as_of: AccountAsOf, draw: Draw, predictor: Predictor) -> Question:
    """`predictor` serves only the search for the largest amount."""
    account, profile = as_of.account, as_of.copy_of_profile()
    currency = (draw.currency or profile.currency).upper()
    limit = _last_limit(account, currency) if draw.credit_limit is None else draw.credit_limit
    now = time_of(as_of.now_us)
    due_at = now.astimezone(account.calendar.zone) + timedelta(days=draw.terms_days)
    transaction = Transaction(
        uuid4().hex,
        account.user_id,
        now,
        draw.amount,
        currency,
        due_at,
        limit,
        draw.attributes,
    )
    drawn_row, (debt, *_) = apply_draw(profile, transaction.to_event(), account.calendar)
    agings = [aging_of(each, as_of.day, as_of.priors) for each in (account.profile, profile)]
    rows = [delay_row(account.profile, agings[0].now_local_us), drawn_row]
    if debt.unpaid_e4 < debt.transaction.amount_e4:  # the credit balance paid some of it
        rows.append(delay_row(profile, agings[1].now_local_us))
        agings.append(agings[1])

    def answer(assessments: list[Assessment], drawn: list[list[float]]) -> WhatIf:
        before, after = assessments[0], assessments[-1]
        return WhatIf(
            **as_of.dated,
            user_id=account.user_id,
            amount=transaction.amount,
            currency=currency,
            credit_limit=transaction.credit_limit,
            created_at=now,
            due_at=due_at.astimezone(UTC),
            utilization=debt.utilization,
            predicted_delay=delay_of(drawn[1]),
            score_before=before.score if account.record.event_count else None,
            after=as_of.score(after),
            largest_amount=_largest(draw, limit, profile.exposures[currency], rows[1], predictor),
            model_version=after.model_version,
        )

    return Question(rows, agings, answer)


def largest_under(chance: Callable[[Doubles], Doubles], bound: float, ceiling: Decimal) -> Decimal:
    """The end of the first stretch of amounts, from one cent up, that keeps under the bound.

    The chance can rise and fall again, so this scans where bisection would jump over a peak.
    """
    if ceiling < CENT:
        return ZERO
    span = float(CENT), float(ceiling)
    # The model sees both the amount's logarithm and its share of the limit.
    amounts = np.union1d(np.geomspace(*span, GRID_POINTS), np.linspace(*span, GRID_POINTS))
    largest = ZERO
    for _ in ("coarse", "fine"):
        chances = chance(amounts)
        # Between two points it may peak by as much as it changes beside them.
        steps = np.abs(np.diff(chances, prepend=chances[0], append=chances[-1]))
        doubtful = chances + np.maximum(steps[:-1], steps[1:]) >= bound
        if not doubtful.any() and amounts[-1] == span[1]:
            return ceiling
        if chances[0] >= bound:
            break
        last_safe = amounts[max(int(doubtful.argmax()) - 1, 0)]
        largest = Decimal(str(last_safe)).quantize(CENT, ROUND_DOWN)
        first_over = amounts[chances >= bound].min(initial=amounts[-1])
        amounts = np.linspace(last_safe, first_over, GRID_POINTS)
    return largest


def _largest(
    draw: Draw, limit: Decimal | None, exposure: Exposure, row: DelayRow, predictor: Predictor
) -> LargestAmount | None:
    if draw.max_p_late is None:
        return None
    inputs, column = stack_delay_rows([row]), DelayOutput[f"P_LATE_{draw.late_days}"]
    peak, owed = exposure.peak_before_e4 / ONE_E4, exposure.owed_before_e4 / ONE_E4

    def chance(amounts: Doubles) -> Doubles:
        """The drawn candidate at each amount, all against one encoding of the history."""
        candidates = np.repeat(inputs.candidates[:, DRAWN, None], len(amounts), axis=1)
        scale = np.maximum(peak, owed + amounts) if limit is None else float(limit)
        candidates[0, :, Candidate.UTILIZATION] = amounts / scale
        if inputs.candidates[
            0, DRAWN, Candidate.AMOUNT
        ]:  # it is not shown amounts in a second currency
            candidates[0, :, Candidate.AMOUNT] = amounts
        delays = predict_one(predictor, inputs._replace(candidates=candidates))
        return delays[:, column].astype(np.float64)

    ceiling = max(draw.amount, decimal_of(exposure.peak_before_e4)) if limit is None else limit
    amount = largest_under(chance, draw.max_p_late, ceiling)
    if amount < ceiling:
        return LargestAmount(amount=amount, limited_by="risk")
    return LargestAmount(
        amount=amount, limited_by="search_range" if limit is None else "credit_limit"
    )


def _last_limit(account: Account, currency: str) -> Decimal | None:
    profile = account.profile
    if currency in profile.exposures and profile.exposures[currency].limit_stands:
        return decimal_or_none(profile.evidence[currency].limit_e4)
    known = [
        *entries_of(
            sorted(account.history.recent_events(), key=order_of), account.fold.corrections
        ),
        *(debt.transaction for debt in profile.debts.values()),
    ]
    drawn = [
        each for each in known if isinstance(each, TransactionCreated) and each.currency == currency
    ]
    return decimal_or_none(max(drawn, key=order_of).credit_limit_e4) if drawn else None
