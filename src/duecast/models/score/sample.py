"""What a scorecard learns from: a bounded sample of a book's cases, and its usual debts."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from math import inf
from operator import attrgetter
from zlib import crc32

import numpy as np

from duecast.core.arrears import DELINQUENT_AFTER_DAYS, UsualDebts
from duecast.core.calendar import Calendar
from duecast.core.events import Event, TransactionCreated, known_us
from duecast.core.hindsight import Corrections
from duecast.core.units import ONE_E4, micros_of
from duecast.models.score.cases import HORIZON_DAYS, Case, cases_of

FEWEST_DAYS_APART = 13  # not whole weeks, so that every weekday is seen
MOST_CASES = 80_000


class BookSample:
    def __init__(self, until: datetime | None, calendar: Calendar) -> None:
        self._until_us, self._calendar = micros_of(until) if until else inf, calendar
        self._days_apart, self._cases = FEWEST_DAYS_APART, list[Case]()
        self._lots = defaultdict[str, "array[float]"](lambda: array("d"))
        self._terms = array("d")

    def taking_from(self, histories: Iterable[list[Event]]) -> Iterator[list[Event]]:
        """Passes each user's events on, so that a book is read once."""
        for history in histories:
            events = [event for event in history if known_us(event) < self._until_us]
            if events:
                self._add(sorted(events, key=attrgetter("order")))
            yield history

    def usual_debts(self) -> UsualDebts:
        amounts = {name: float(np.median(self._lots[name])) for name in sorted(self._lots)}
        commonest = max(amounts, key=lambda name: len(self._lots[name]))
        return UsualDebts(amounts, amounts[commonest], float(np.median(self._terms)))

    def cases(self, end_day: int) -> list[Case]:
        """Those whose answers were known before `end_day`."""
        return [case for case in self._cases if case.aging.day + HORIZON_DAYS < end_day]

    def _add(self, events: list[Event]) -> None:
        day_at, lots = self._calendar.day_at, Counter[tuple[int, int, str]]()
        for event in Corrections().after(events).standing(events):
            if isinstance(event, TransactionCreated):
                created = day_at(event.at_us)
                due = max(day_at(event.due_at_us or 0), created)
                lots[due, created, event.currency] += event.amount_e4
        for (due, created, currency), amount_e4 in lots.items():
            self._lots[currency].append(amount_e4 / ONE_E4)
            self._terms.append(due - created)
        if not lots:
            return
        first_day, last_day = day_at(events[0].at_us), max(lots)[0] + DELINQUENT_AFTER_DAYS
        first_day += -self._phase(events[0].user_id, first_day) % self._days_apart
        if days := range(first_day, last_day + 1, self._days_apart):
            self._cases += cases_of(events, days, self._calendar)
        while len(self._cases) > MOST_CASES:
            self._days_apart *= 2
            self._cases = [
                case for case in self._cases if not self._phase(case.user_id, case.aging.day)
            ]

    def _phase(self, user_id: str, day: int) -> int:
        """0 on the days on which the user is sampled."""
        return (day + crc32(user_id.encode())) % self._days_apart
