"""A run of a user's events folded onto a profile, with stops on the way."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from duecast.core.calendar import Calendar
from duecast.core.debt import Debt
from duecast.core.events import BEFORE_ALL, Event, Order, TransactionCreated
from duecast.core.hindsight import Corrections, entries_of
from duecast.core.profile import CreditProfile, unpack_profile
from duecast.core.tokenizer import DelayRow, delay_row

order_of = attrgetter("order")


class Checkpoint(NamedTuple):
    """The profile as it stood after an event."""

    order: Order = BEFORE_ALL
    profile: bytes = b""


class Folding:
    def __init__(
        self,
        start: Checkpoint,
        events: Sequence[Event],
        corrections: Corrections,
        calendar: Calendar,
        predicted_id: str | None = None,
    ) -> None:
        """`events` are all that follow `start`, in order."""
        self.profile = unpack_profile(start.profile) if start.profile else CreditProfile()
        self.debts = dict(self.profile.debts)  # and every debt touched since, closed or not
        self.drawn: tuple[Debt, DelayRow] | None = None  # of the transaction `predicted_id`
        self._entries, self._done = entries_of(events, corrections), 0
        self._calendar, self._predicted_id = calendar, predicted_id

    def through(self, order: Order | None = None) -> Folding:
        """By default, to the end."""
        profile, calendar, entries = self.profile, self._calendar, self._entries
        end = bisect_right(entries, order, self._done, key=order_of) if order else len(entries)
        for entry in entries[self._done : end]:
            if type(entry) is TransactionCreated and entry.transaction_id == self._predicted_id:
                row, touched = draw(profile, entry, calendar)
                self.drawn = touched[0], row
            else:
                touched = profile.apply(entry, calendar)
            for debt in touched:
                self.debts[debt.transaction.transaction_id] = debt
        self._done = end
        return self


def draw(
    profile: CreditProfile, transaction: TransactionCreated, calendar: Calendar
) -> tuple[DelayRow, list[Debt]]:
    """`profile.apply`, and what to predict from. A prepayment there would be its own clue."""
    debt = profile.open(transaction, calendar)
    row = delay_row(profile, debt.created_local_us, debt)
    return row, profile.prepay(debt, calendar) if profile.waiting or profile.credits else [debt]
