"""The score's question, with its answer: did this user fall behind in the next 90 days?

Training, backtests, monitoring and promotion all ask it here.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter

from msgspec import Struct

from duecast.core.aging import Aging, aging_of
from duecast.core.arrears import DELINQUENT_AFTER_DAYS, MATERIAL_SHARE, Amounts, UsualDebts
from duecast.core.as_known import profiles_on
from duecast.core.calendar import Calendar
from duecast.core.debt import Debt
from duecast.core.events import Event, TransactionCreated
from duecast.core.hindsight import entries_of
from duecast.core.lots import REMAINDERS_PER_LOT
from duecast.core.profile import CreditProfile
from duecast.core.units import DAY_US

HORIZON_DAYS = 90
LATE_DAYS = (2, 5, 10, 20, DELINQUENT_AFTER_DAYS)
_day = itemgetter(0)
# Due day, day of creation, currency; and for a disputed part, its start and the days excused.
_Lot = tuple[int, int, str, int, int]


class Case(Struct, gc=False):
    """A user at the end of a day, who owes something or draws within the horizon."""

    user_id: str
    aging: Aging
    passing: list[Amounts]  # what passes each of `LATE_DAYS` within the horizon

    def is_open(self, usual: UsualDebts) -> bool:
        """There is nothing to predict of a user who is delinquent already."""
        return not (self.aging.arrears and self.aging.arrears.delinquent(usual))

    def answers(self, usual: UsualDebts) -> list[bool]:
        return [usual.debts_in(amounts) > MATERIAL_SHARE for amounts in self.passing]


def answered_days(first_day: int, end_day: int, step: int = 30) -> range:
    """The days from `first_day` on whose answers are known before `end_day`."""
    return range(first_day, end_day - HORIZON_DAYS, step)


def cases_of(events: Sequence[Event], days: Iterable[int], calendar: Calendar) -> list[Case]:
    """From one user's events in order. A case is as it was known, and its answer as it proved."""
    profile, entries, balances = CreditProfile(), entries_of(events), _Balances()
    # Most histories were never revised, and one fold gives both.
    is_plain = entries == events and not any(event.recorded_at_us for event in events)
    waiting, drawn_days = sorted(days, reverse=True), []
    agings = []
    if not is_plain:
        agings = [aging_of(known, day) for day, known in profiles_on(events, waiting, calendar)]
        waiting = []
    for entry in entries:
        day = calendar.day_at(entry.order[0])
        while waiting and waiting[-1] < day:
            agings.append(aging_of(profile, waiting.pop()))
        for debt in profile.apply(entry, calendar):
            balances.note(debt, day)
        if isinstance(entry, TransactionCreated):
            drawn_days.append(day)
    agings += [aging_of(profile, day) for day in reversed(waiting)]

    def within(dated: Sequence[int], day: int) -> slice:
        return slice(bisect_right(dated, day), bisect_right(dated, day + HORIZON_DAYS))

    lapses = [balances.lapses(late_days) for late_days in LATE_DAYS]
    lapse_days = [list(map(_day, each)) for each in lapses]
    cases = []
    for aging in agings:
        owes = aging.open_e4 or aging.other_open_e4
        if aging.evidence and (owes or drawn_days[within(drawn_days, aging.day)]):
            passing = [
                _totals(each[within(dated, aging.day)])
                for each, dated in zip(lapses, lapse_days, strict=True)
            ]
            cases.append(Case(events[0].user_id, aging, passing))
    return cases


def _totals(lapses: list[tuple[int, str, int]]) -> Amounts:
    totals: dict[str, int] = {}
    for _, currency, amount_e4 in lapses:
        totals[currency] = totals.get(currency, 0) + amount_e4
    return totals


class _Balances:
    """How each lot's balance changed. What is written off stays owed."""

    def __init__(self) -> None:
        self._parts_e4: dict[str, dict[_Lot, int]] = {}  # by transaction
        self._drawn_e4 = Counter[_Lot]()
        self._changes = defaultdict[_Lot, list[tuple[int, int]]](list)

    def note(self, debt: Debt, day: int) -> None:
        drawn, dispute = debt.transaction, debt.dispute
        lot = debt.due_day, debt.created_local_us // DAY_US, drawn.currency, 0, 0
        parts_e4 = {lot: debt.unpaid_e4 + debt.written_off_e4}
        if dispute and (days := dispute.excused_days(debt.due_day, dispute.until_day)):
            parts_e4[lot] -= dispute.amount_e4
            parts_e4[*lot[:3], dispute.from_day, days] = dispute.amount_e4
        before_e4 = self._parts_e4.get(drawn.transaction_id, {})
        for lot, part_e4 in parts_e4.items():
            if lot not in before_e4:
                self._drawn_e4[lot] += drawn.amount_e4
            self._changes[lot].append((day, part_e4 - before_e4.pop(lot, 0)))
        for lot, part_e4 in before_e4.items():
            self._changes[lot].append((day, -part_e4))
        self._parts_e4[drawn.transaction_id] = parts_e4

    def lapses(self, late_days: int) -> list[tuple[int, str, int]]:
        """In order, each day on which a lot passed `late_days`, and what was left of it."""
        lapses = []
        for lot, changes in self._changes.items():
            lapse_day = lot[0] + late_days + 1
            if lapse_day > lot[3]:
                lapse_day += lot[4]
            left_e4 = sum([change_e4 for day, change_e4 in changes if day < lapse_day])
            if left_e4 * REMAINDERS_PER_LOT > self._drawn_e4[lot]:
                lapses.append((lapse_day, lot[2], left_e4))
        return sorted(lapses)
