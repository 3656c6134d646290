"""A user as seen from outside the stream, and what every question about one needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from duecast.core.account import Account
from duecast.core.aging import Aging, aging_of
from duecast.core.calendar import Calendar, date_of
from duecast.core.cohorts import Priors
from duecast.core.profile import CreditProfile, pack_profile, unpack_profile
from duecast.core.score import Assessment
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.tokens import DelayOutput
from duecast.core.units import micros_of
from duecast.engine.estimates import assess_profiles
from duecast.engine.outputs import as_outputs
from duecast.engine.ports import DelayPredictor, Predictor
from duecast.errors import DuecastError
from duecast.models.delay.inputs import DelayInputs
from duecast.models.kind import Floats
from duecast.queries.answers import Delay, Score
from duecast.state.accounts import account_from
from duecast.state.readers import ClockedStore


class NoAccountError(DuecastError):
    pass


class ErasedError(DuecastError):
    pass


@dataclass(frozen=True)
class AccountAsOf:
    account: Account
    day: int
    now_us: int  # when a transaction or repayment that is being considered would happen
    is_live: bool
    priors: Priors | None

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

    def score(self, assessment: Assessment) -> Score:
        return Score.model_validate(
            as_outputs([assessment])[0] | self.dated | {"incomplete": self.is_incomplete}
        )


class Question(NamedTuple):
    """What is needed of the model, so that many questions can share one call."""

    rows: list[DelayRow]
    agings: list[Aging]  # one for each row
    answer: Callable[[list[Assessment], list[list[float]]], Any]  # of each row, and its draw


def account_as_of(
    store: ClockedStore,
    user_id: str,
    stored: bytes | None,
    calendar: Calendar,
    priors: Priors | None,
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
    return AccountAsOf(account, day, now_us, day >= today, priors)


def current_score(as_of: AccountAsOf) -> Question:
    profile, backfill = as_of.account.profile, as_of.account.record.backfill
    profile = backfill.confirmed(profile, as_of.day) if backfill else profile
    aging = aging_of(profile, as_of.day, as_of.priors)
    row = delay_row(profile, aging.now_local_us)
    return Question([row], [aging], lambda assessments, _: as_of.score(assessments[0]))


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
