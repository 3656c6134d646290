"""Ledgers written as text, and what they come to."""

from duecast.core.aging import aging_of
from duecast.core.profile import profile_of
from duecast.core.units import decimal_of
from duecast.ledger.events import events_by_user, ledger_events
from duecast.ledger.settlements import settlements_of
from duecast.ledger.table import span_of
from tests.support.events import UTC_CALENDAR


def owed(ledger):
    """By user, what is open less any credit balance."""
    assert list(ledger_events(ledger))  # each is checked as it is made
    day, balances = UTC_CALENDAR.day(span_of(ledger)[1]), {}
    for events in events_by_user(ledger):
        aging = aging_of(profile_of(events, UTC_CALENDAR), day)
        balances[events[0].user_id] = decimal_of(
            aging.open_e4 - sum((aging.credit_e4 or {}).values())
        )
    return balances


def settled(ledger):
    """By debt, the day on which it was settled, or what is open of it."""
    end = UTC_CALENDAR.start(UTC_CALENDAR.day(span_of(ledger)[1]) + 1)
    debts = settlements_of(ledger, end, UTC_CALENDAR).debts
    rows = debts.select("transaction_id", "settled_at", "open_amount").rows()
    return {key: f"{at:%m-%d}" if at else rest for key, at, rest in rows}
