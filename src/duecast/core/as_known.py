"""A user's history lived again as the lender came to know it, so that nothing is seen too soon."""

from collections.abc import Iterable, Iterator, Sequence

from duecast.core.account import Account, EventEffect
from duecast.core.archive import Archive
from duecast.core.calendar import Calendar
from duecast.core.events import Event, known_us
from duecast.core.profile import CreditProfile
from duecast.errors import DuecastError, InvalidEventError


def note_arrival(event: Event, account: Account, at_us: int) -> None:
    """By default it was known no sooner. An account's first day brings its history."""
    first_day, day_at = 0 if event.revision else account.record.opened_day, account.calendar.day_at
    if event.recorded_at_us is None and day_at(at_us) > max(day_at(event.at_us), first_day):
        event.recorded_at_us = at_us


def in_known_order(events: Sequence[Event], calendar: Calendar) -> Sequence[Event]:
    """`events` are in order. Within a day they stay so: the topics share no finer order."""
    if not any(event.recorded_at_us for event in events):
        return events
    return sorted(events, key=lambda event: calendar.day_at(known_us(event)))


class Reliving:
    """An account with no store."""

    def __init__(self, user_id: str, calendar: Calendar) -> None:
        self.account = Account(user_id, calendar)
        chunks = self.account.history.unsaved_chunks
        self._archive = Archive(user_id, lambda keys: {key: chunks[key] for key in keys})

    def add(self, event: Event) -> EventEffect | None:
        account = self.account
        try:
            effect = account.add(event, lambda _: self._archive)
        except InvalidEventError as error:
            raise DuecastError(f"user {event.user_id!r}: {error}") from None
        # Archiving pays only for events that reach back.
        if effect and effect.was_refolded and account.history.overgrown:
            account.history.compact()
        return effect


def effects_of(events: Sequence[Event], calendar: Calendar) -> Iterator[tuple[Event, EventEffect]]:
    """From one user's events in order."""
    reliving = Reliving(events[0].user_id, calendar)
    for event in in_known_order(events, calendar):
        if effect := reliving.add(event):
            yield event, effect


def profiles_on(
    events: Sequence[Event], days: Iterable[int], calendar: Calendar
) -> Iterator[tuple[int, CreditProfile]]:
    """At the end of each day, as it was known then. Use each before asking for the next."""
    reliving, waiting = Reliving(events[0].user_id, calendar), sorted(days, reverse=True)
    for event in in_known_order(events, calendar):
        while waiting and waiting[-1] < calendar.day_at(known_us(event)):
            yield waiting.pop(), reliving.account.profile
        if not waiting:
            return
        reliving.add(event)
    for day in reversed(waiting):
        yield day, reliving.account.profile
