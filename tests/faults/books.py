"""Small, awkward books: the events of a few users, in the order in which they reach the topics."""

from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from duecast.core.units import DAY_US
from duecast.schemas.records import Repayment, Transaction
from tests.support.events import START

KINDS = ["payment"] * 6 + ["credit_note", "write_off"]


def user_events(rng, user_id, days, transactions):
    """Times lie on a coarse grid, so that many events share an instant."""
    step = timedelta(hours=rng.choice([5, 24, 3 * days]))
    last = timedelta(days=days) // step
    limits = rng.choice([[None], [1000], [None, 0, 150, 1000]])
    currencies = rng.choice([["EUR"], ["EUR", "EUR", "BRL"]])
    events = []
    for number in range(transactions):
        name, tick = f"t{number}", rng.randint(0, last)
        created, amount = START + tick * step, Decimal(rng.choice([1, 40, 100, 900, 2500]))
        due = rng.choice([None, created + timedelta(days=rng.choice([0, 3, 10, 30]))])
        limit = rng.choice(limits)
        limit = None if limit is None else Decimal(limit)
        if rng.random() > 0.05:  # else its repayments are orphans
            currency = rng.choice(currencies)
            events.append(Transaction(name, user_id, created, amount, currency, due, limit))
        for part in range(rng.choice([0, 1, 1, 1, 2, 2, 3])):
            soon = min(tick + rng.randint(0, timedelta(days=12) // step + 1), last)
            paid = rng.choice([soon, soon, soon, rng.randint(tick, last), max(tick - 1, 0)])
            size = rng.choice(
                [None, None, amount, amount / 2, amount - Decimal("0.01"), amount * 2]
            )
            key = f"{name}/{part}"
            at = START + paid * step
            events.append(Repayment(key, name, user_id, at, size, rng.choice(KINDS)))
            if rng.random() < 0.2:
                careless = rng.random() < 0.1  # any date, and perhaps the wrong transaction
                at = START + rng.randint(0 if careless else paid, last) * step
                named = "t0" if careless else name
                events.append(Repayment(f"{key}/r", named, user_id, at, None, "reversal", key))
    return [event.to_event() for event in events]


def with_repeats(rng, events, conflicts=0.0):
    """Adds duplicates and, with `conflicts`, events that reuse an id."""
    repeats = [event for event in events if rng.random() < 0.15]
    rivals = [replace(event, amount_e4=770_000) for event in events if rng.random() < conflicts]
    return events + repeats + rivals


def in_arrival_order(rng, events, late_days):
    lateness = rng.choice([0, 0.1, 0.5])

    def arrival(event):
        days = rng.uniform(0, late_days) if rng.random() < lateness else 0
        return event.at_us + days * DAY_US, rng.random()

    return sorted(events, key=arrival)
