"""A user as seen from outside the stream, and what every question about one needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from duecast.core.account import Account
from duecast.core.aging import Aging, aging_of
from duecast.core.as_known import Reliving, in_known_order
from duecast.core.calendar import Calendar, date_of, day_number
from duecast.core.cohorts import Priors
from duecast.core.events import known_us
from duecast.core.policy import DEFAULT_POLICY, Policy, proved_balance_e4
from duecast.core.profile import CreditProfile, pack_profile, unpack_profile
from duecast.core.score import Assessment
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.tokens import DelayOutput
from duecast.core.units import decimal_of, micros_of
from duecast.engine.estimates import assess_profiles
from duecast.engine.outputs import as_outputs
from duecast.engine.ports import DelayPredictor, Predictor
from duecast.errors import DuecastError
from duecast.models.delay.inputs import DelayInputs
from duecast.models.kind import Floats
from duecast.models.score.scorecard import Scorecard
from duecast.queries.answers import Delay, Score
from duecast.state.accounts import account_from, full_history
from duecast.state.readers import ClockedStore
from duecast.state.store import Store


class NoAccountError(DuecastError):
    pass


class ErasedError(DuecastError):
    pass


class FutureDayError(DuecastError):
    pass


@dataclass(frozen=True)
class AccountAsOf:
    account: Account
    day: int
    now_us: int  # when a transaction or repayment that is being considered would happen
    is_live: bool
    priors: Priors | None
    policy: Policy = DEFAULT_POLICY

    @property
    def dated(self) -> dict[str, Any]:
        return {"as_of": date_of(self.day), "clock": "today" if self.is_live else "book"}

    @property
    def is_incomplete(self) -> bool:
        backfill = self.account.record.backfill
        return bool(self.account.record.gaps or (backfill and backfill.trusted_day is not None))

    def copy_of_profile(self) -> CreditProfile:
        return unpack_profile(pack_profile(self.account.profile))

    def assess(
        self, profiles: Sequence[CreditProfile], predictor: DelayPredictor, reasons: bool = True
    ) -> list[Assessment]:
        named = [(self.account.user_id, profile) for profile in profiles]
        return assess_profiles(named, predictor, self.day, self.priors, reasons)

    def recommended_limit(self, said: Assessment, currency: str, scorecard: Scorecard) -> Decimal:
        proved_e4 = proved_balance_e4(self.account.profile, currency, self.day, scorecard.usual)
        return decimal_of(
            self.policy.recommended_limit_e4(
                said.user_id, currency, said.score, said.status, proved_e4
            )
        )

    def score(self, assessment: Assessment, scorecard: Scorecard) -> Score:
        limit = self.recommended_limit(assessment, assessment.currency, scorecard)
        added = {"incomplete": self.is_incomplete, "recommended_limit": limit}
        return Score.model_validate(as_outputs([assessment])[0] | self.dated | added)


class Question(NamedTuple):
    """What is needed of the model, so that many questions can share one call."""

    rows: list[DelayRow]
    agings: list[Aging]  # one for each row
    # It is given each row's assessment, the prediction for each row's draw, and the scorecard.
    answer: Callable[[list[Assessment], list[list[float]], Scorecard], Any]


def account_as_of(
    store: ClockedStore,
    user_id: str,
    stored: bytes | None,
    calendar: Calendar,
    priors: Priors | None,
    policy: Policy,
    may_be_new: bool = False,
) -> AccountAsOf:
    """Now is the worker's own day: any later one would count days whose repayments are unread."""
    account = account_from(store, user_id, stored, calendar)
    if account.record.erased_at_us:
        raise ErasedError(f"user {user_id!r} was erased")
    if not (account.record.event_count or may_be_new):
        raise NoAccountError(f"there is no account for user {user_id!r}")
    wall_time = datetime.now(UTC)
    today = calendar.day(wall_time)
    day = max(store.clock_day(user_id), account.record.day) or today
    now = wall_time if day == today else calendar.start(day) + timedelta(hours=12)
    # After the last event, since transactions of one moment do not see each other.
    now_us = max(micros_of(now), account.last[0] + 1000)
    return AccountAsOf(account, day, now_us, day >= today, priors, policy)


def as_known_on(now: AccountAsOf, store: Store, on: date) -> AccountAsOf:
    """At the end of an earlier day, from what was known by then."""
    account, day = now.account, day_number(on)
    if day > now.day:
        raise FutureDayError(f"the book stands at {date_of(now.day)}, before {on}")
    if day == now.day:
        return now
    calendar, reliving = account.calendar, Reliving(account.user_id, account.calendar)
    for event in in_known_order(full_history(store, account)[0], calendar):
        if calendar.day_at(known_us(event)) <= day:
            reliving.add(event)
    if not (then := reliving.account).record.event_count:
        raise NoAccountError(f"user {account.user_id!r} had no account on {on}")
    then.record.gaps, end_us = account.record.gaps, micros_of(calendar.start(day + 1)) - 1
    return AccountAsOf(then, day, end_us, False, now.priors, now.policy)


def current_score(as_of: AccountAsOf) -> Question:
    profile, backfill = as_of.account.profile, as_of.account.record.backfill
    profile = backfill.confirmed(profile, as_of.day) if backfill else profile
    aging = aging_of(profile, as_of.day, as_of.priors)
    row = delay_row(profile, aging.now_local_us)
    return Question([row], [aging], lambda said, _, scorecard: as_of.score(said[0], scorecard))


def predict_one(predictor: Predictor, inputs: DelayInputs) -> Floats:
    """(candidates, DelayOutput) for a batch of one row."""
    delays: Floats = predictor.predict([inputs])[0][0]
    if not np.isfinite(delays).all():
        raise DuecastError(f"model {predictor.model_version} returned a value that is not a number")
    return delays


def delay_of(outputs: Sequence[float]) -> Delay:
    return Delay(
        expected_delay_days=outputs[DelayOutput.MEAN_DAYS],
        median_delay_days=outputs[DelayOutput.MEDIAN_DAYS],
        p_late_5=outputs[DelayOutput.P_LATE_5],
        p_late_30=outputs[DelayOutput.P_LATE_30],
    )
