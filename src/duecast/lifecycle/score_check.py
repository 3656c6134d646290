"""Scorecards judged on the stored accounts. One is cheap to run, so none needs to have served."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from duecast.core.calendar import Calendar
from duecast.core.events import Event
from duecast.evaluation.delinquency import Outcomes
from duecast.evaluation.resampling import Estimate
from duecast.models.score.cases import HORIZON_DAYS, Case, cases_of
from duecast.models.score.scorecard import Scorecard
from duecast.state.accounts import account_from, full_history
from duecast.state.store import Store

MOST_EVENTS = 300_000
NEWEST_DATES, DAYS_APART = 3, 30
SCORE_MEASURES = {
    "gini": "Gini of the score (higher is better)",
    "brier": "Brier score of the chance of delinquency",
}


class StoredBook(NamedTuple):
    histories: list[list[Event]]
    calendar: Calendar
    end_day: int  # the first day of which not all is known

    def cases(self, days: Iterable[int]) -> list[Case]:
        days = list(days)
        return [case for own in self.histories for case in cases_of(own, days, self.calendar)]

    def newest_answered(self) -> list[Case]:
        last_day = self.end_day - HORIZON_DAYS - 1
        return self.cases(last_day - DAYS_APART * back for back in range(NEWEST_DATES))


class ScoreComparison(Struct):
    """Two scorecards on the same cases."""

    cases: int
    bad: int
    better: bool  # clearly, on either measure
    worse: bool
    challenger: dict[str, Estimate]
    incumbent: dict[str, Estimate]
    differences: dict[str, Estimate]


def sample_book(store: Store, calendar: Calendar, clock_day: int) -> StoredBook:
    """The first accounts of a scan, whose order is that of a hash. `clock_day` may be 0."""
    histories, count = [], 0
    for user_id, stored in store.scan():
        if events := full_history(store, account_from(store, user_id, stored, calendar))[0]:
            histories.append(events)
            if (count := count + len(events)) >= MOST_EVENTS:
                break
    last_day = max((calendar.day_at(own[-1].at_us) for own in histories), default=0)
    return StoredBook(histories, calendar, min(clock_day or last_day + 1, last_day + 1))


def compare_scores(
    cases: list[Case], challenger: Scorecard, incumbent: Scorecard
) -> ScoreComparison:
    outcomes = Outcomes(cases, challenger.usual)
    ours, theirs = outcomes.measures(challenger), outcomes.measures(incumbent)
    gini, brier = ((ours[name] - theirs[name]).estimate() for name in SCORE_MEASURES)
    return ScoreComparison(
        len(outcomes.bad),
        int(outcomes.bad.sum()),
        outcomes.enough and (gini.above(0) or brier.below(0)),
        outcomes.enough and (gini.below(0) or brier.above(0)),
        {name: ours[name].estimate() for name in SCORE_MEASURES},
        {name: theirs[name].estimate() for name in SCORE_MEASURES},
        {"gini": gini, "brier": brier},
    )
