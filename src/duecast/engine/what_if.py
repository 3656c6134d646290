"""What the stream would say if a user drew an amount now, and how much they could draw."""

from collections.abc import Callable
from datetime import UTC, timedelta
from decimal import ROUND_DOWN, Decimal
from operator import attrgetter
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from duecast.core.account import Account
from duecast.core.book import Exposure
from duecast.core.debt import ZERO
from duecast.core.events import Transaction
from duecast.core.score import assess
from duecast.core.standing import standing_of
from duecast.core.tokens import CANDIDATE_COLUMNS, OUTPUT_COLUMNS
from duecast.core.view import DRAWN, View, stack_views, view_of
from duecast.engine.answers import Draw, LargestAmount, WhatIf
from duecast.engine.estimates import Estimates
from duecast.engine.ports import Predictor
from duecast.engine.subject import Question, Subject, delay_of, predict_one

Doubles = NDArray[np.float64]
CENT = Decimal("0.01")
GRID_POINTS = 96
UTILIZATION, AMOUNT = CANDIDATE_COLUMNS.index("utilization"), CANDIDATE_COLUMNS.index("amount")


def what_if(subject: Subject, draw: Draw, predictor: Predictor) -> Question:
    """`predictor` serves only the search for the largest amount."""
    account, book = subject.account, subject.copy_of_book()
    currency = (draw.currency or book.currency).upper()
    limit = _last_limit(account, currency) if draw.credit_limit is None else draw.credit_limit
    due_at = subject.now.astimezone(account.calendar.zone) + timedelta(days=draw.terms_days)
    transaction = Transaction(
        uuid4().hex,
        account.user_id,
        subject.now,
        draw.amount,
        currency,
        due_at,
        limit,
        draw.attributes,
    )
    debt = book.apply(transaction, account.calendar, voided=())
    assert debt is not None
    standings = [standing_of(each, subject.day, subject.priors) for each in (account.book, book)]
    views = [view_of(account.book, standings[0].now), view_of(book, debt.created, debt)]

    def answer(said: Estimates) -> WhatIf:
        outlooks, drawn, version = said
        before, after = (
            assess(account.user_id, standings[i], outlooks[i], version) for i in (0, 1)
        )
        return WhatIf(
            **subject.dated,
            user_id=account.user_id,
            amount=transaction.amount,
            currency=currency,
            credit_limit=transaction.credit_limit,
            created_at=subject.now,
            due_at=due_at.astimezone(UTC),
            utilization=debt.utilization,
            predicted_delay=delay_of(drawn[1]),
            score_before=before.score if account.record.event_count else None,
            after=subject.score(after),
            largest_amount=_largest(draw, limit, book.exposures[currency], views[1], predictor),
            model_version=after.model_version,
        )

    return Question(views, answer)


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
    draw: Draw, limit: Decimal | None, exposure: Exposure, view: View, predictor: Predictor
) -> LargestAmount | None:
    if draw.max_p_late is None:
        return None
    inputs, column = stack_views([view]), OUTPUT_COLUMNS.index(f"p_late_{draw.late_days}")
    peak, owed = float(exposure.peak_before), float(exposure.owed_before)

    def chance(amounts: Doubles) -> Doubles:
        """The drawn candidate at each amount, all against one encoding of the history."""
        candidates = np.repeat(inputs.candidates[:, DRAWN, None], len(amounts), axis=1)
        scale = np.maximum(peak, owed + amounts) if limit is None else float(limit)
        candidates[0, :, UTILIZATION] = amounts / scale
        if inputs.candidates[0, DRAWN, AMOUNT]:  # it is not shown amounts in a second currency
            candidates[0, :, AMOUNT] = amounts
        delays = predict_one(predictor, inputs._replace(candidates=candidates))
        return delays[:, column].astype(np.float64)

    ceiling = max(draw.amount, exposure.peak_before) if limit is None else limit
    amount = largest_under(chance, draw.max_p_late, ceiling)
    if amount < ceiling:
        return LargestAmount(amount=amount, limited_by="risk")
    return LargestAmount(
        amount=amount, limited_by="search_range" if limit is None else "credit_limit"
    )


def _last_limit(account: Account, currency: str) -> Decimal | None:
    known = [
        *account.recent_events().values(),
        *(debt.transaction for debt in account.book.debts.values()),
    ]
    drawn = [each for each in known if isinstance(each, Transaction) and each.currency == currency]
    return max(drawn, key=attrgetter("order")).credit_limit if drawn else None
