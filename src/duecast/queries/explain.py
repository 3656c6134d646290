"""Why a score is what it is. Each figure is the score of a profile in which one thing differs."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from duecast.core.aging import aging_of
from duecast.core.calendar import date_of
from duecast.core.debt import MAX_DELAY_DAYS, Debt
from duecast.core.events import Event, RepaymentSettled
from duecast.core.folding import Checkpoint, Folding, order_of
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.core.units import decimal_of, time_of
from duecast.engine.ports import DelayPredictor
from duecast.models.delay.inputs import stack_delay_rows
from duecast.queries.account_as_of import AccountAsOf, delay_of, predict_one
from duecast.queries.answers import (
    CurvePoint,
    Explanation,
    Influence,
    OpenTransaction,
    OpenTransactions,
)
from duecast.state.accounts import full_history
from duecast.state.store import Store

CURVE_UTILIZATIONS = np.arange(1, 21) / 20
OPEN_PER_PAGE = 20
EXAMINED_OF_EACH_KIND = 8  # the most pressing open, the latest paid, and the newest
SHOWN_INFLUENCES = 8
# Taking out an archived transaction means folding the user's whole history again.
MAX_REFOLDED_EVENTS = 50_000
PROFILES_AT_ONCE = 32


def explain(
    as_of: AccountAsOf, store: Store, predictor: DelayPredictor, open_limit: int = OPEN_PER_PAGE
) -> Explanation:
    profile = as_of.account.profile
    current = open_transactions(as_of, predictor, limit=open_limit)
    row = delay_row(profile, aging_of(profile, as_of.day).now_local_us)
    curve = predict_one(predictor, stack_delay_rows([row], CURVE_UTILIZATIONS))

    examined = list(_without_each(as_of, store))
    scores = as_of.assess([without for _, without in examined], predictor, reasons=False)
    influences = [
        _influence(debt, as_of.day, current.score, without.score)
        for (debt, _), without in zip(examined, scores, strict=True)
        if without.score != current.score
    ]
    influences.sort(key=lambda each: -abs(each.points))
    return Explanation(
        **dict(current),
        delay_curve=[
            CurvePoint(utilization=utilization, **dict(delay_of(outputs)))
            for utilization, outputs in zip(CURVE_UTILIZATIONS, curve.tolist(), strict=False)
        ],
        usual_utilization=profile.usual_draw.utilization,
        transaction_count=profile.usual_draw.transactions,
        examined_count=len(examined),
        influences=influences[:SHOWN_INFLUENCES],
    )


def open_transactions(
    as_of: AccountAsOf, predictor: DelayPredictor, offset: int = 0, limit: int = OPEN_PER_PAGE
) -> OpenTransactions:
    profile = as_of.account.profile
    page = _most_pressing(profile, as_of.day)[offset : offset + limit]
    assessments, debts = [], [None, *page]
    for start in range(0, len(debts), PROFILES_AT_ONCE):
        some = debts[start : start + PROFILES_AT_ONCE]
        profiles = [_repaid(as_of, debt) if debt else profile for debt in some]
        assessments += as_of.assess(profiles, predictor)
    current, *repaid = assessments
    rows = [
        OpenTransaction(
            transaction_id=debt.transaction.transaction_id,
            created_at=time_of(debt.transaction.at_us),
            due_on=date_of(debt.due_day),
            amount=decimal_of(debt.transaction.amount_e4),
            unpaid=decimal_of(debt.unpaid_e4),
            written_off=decimal_of(debt.written_off_e4),
            currency=debt.transaction.currency,
            days_past_due=max(debt.days_late(as_of.day), 0),
            score_if_repaid=after.score,
            points_if_repaid=after.score - current.score,
        )
        for debt, after in zip(page, repaid, strict=True)
    ]
    score = as_of.score(current, predictor.scorecard)
    return OpenTransactions(**dict(score), open_count=len(profile.debts), open_transactions=rows)


def _most_pressing(profile: CreditProfile, day: int) -> list[Debt]:
    """By their part in Eq. 13, then by due date."""
    return sorted(
        (profile.debts[transaction_id] for *_, transaction_id in profile.by_due_day),
        key=lambda debt: (
            -debt.share(debt.unpaid_e4 + debt.written_off_e4)
            * min(_days_late(debt, day), MAX_DELAY_DAYS)
        ),
    )


def _repaid(as_of: AccountAsOf, debt: Debt) -> CreditProfile:
    profile, drawn = as_of.copy_of_profile(), debt.transaction
    payment = RepaymentSettled("in full", drawn.transaction_id, drawn.user_id, as_of.now_us)
    profile.apply(payment, as_of.account.calendar)
    return profile


def _without_each(as_of: AccountAsOf, store: Store) -> Iterator[tuple[Debt, CreditProfile]]:
    """The likeliest transactions to matter, each with the profile as it would be without it."""
    account, record = as_of.account, as_of.account.record

    def fold(start: Checkpoint, events: Sequence[Event], left_out: str = "") -> Folding:
        kept = [each for event in events if (each := _without(event, left_out))]
        return Folding(start, kept, account.fold.corrections, account.calendar).through()

    start = account.history.archive_end
    recent = sorted(
        (e for e in account.history.recent_events() if e.order > start.order), key=order_of
    )
    touched = fold(start, recent).debts
    closed = [debt for key, debt in reversed(touched.items()) if key not in account.profile.debts]
    kinds = (
        _most_pressing(account.profile, as_of.day),
        sorted(closed, key=lambda debt: -_days_late(debt, as_of.day)),
        list(reversed(touched.values())),
    )
    suspects = {
        debt.transaction.transaction_id: debt
        for kind in kinds
        for debt in kind[:EXAMINED_OF_EACH_KIND]
    }

    refolds_left = MAX_REFOLDED_EVENTS // max(record.event_count, 1)
    history: list[Event] = []
    for transaction_id, debt in suspects.items():
        if debt.transaction.order > account.fold.archived_until:
            yield debt, fold(start, recent, transaction_id).profile
        elif refolds_left:
            refolds_left -= 1
            history = history or full_history(store, account)[0]
            yield debt, fold(Checkpoint(), history, transaction_id).profile


def _without(event: Event, transaction_id: str) -> Event | None:
    """What is left of it once that transaction, and the money that names it, are taken out."""
    if transaction_id not in event.named:
        return event
    if not (isinstance(event, RepaymentSettled) and event.allocations_e4):
        return None
    parts_e4 = dict(event.allocations_e4)
    rest_e4 = (event.amount_e4 or 0) - parts_e4.pop(transaction_id)
    return replace(event, amount_e4=rest_e4, allocations_e4=parts_e4 or None) if rest_e4 else None


def _days_late(debt: Debt, day: int) -> int:
    if debt.write_off_day:
        return MAX_DELAY_DAYS
    return max(debt.days_late(day) if debt.unpaid_e4 else debt.worst_days or 0, 0)


def _influence(debt: Debt, day: int, score: int, score_without: int) -> Influence:
    state: Literal["open", "settled", "written_off", "cancelled"] = "open"
    if debt.write_off_day:
        state = "written_off"
    elif not debt.unpaid_e4:
        state = "settled" if debt.paid_at_us else "cancelled"
    return Influence(
        transaction_id=debt.transaction.transaction_id,
        created_at=time_of(debt.transaction.at_us),
        amount=decimal_of(debt.transaction.amount_e4),
        currency=debt.transaction.currency,
        state=state,
        days_late=_days_late(debt, day),
        score_without=score_without,
        points=score - score_without,
    )
