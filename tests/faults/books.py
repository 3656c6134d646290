"""Small, awkward books: the events of a few users, in the order in which they reach the topics."""

from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from duecast.core.units import DAY_US
from duecast.schemas.records import Amendment, Repayment, Transaction
from tests.support.events import START

KINDS = ["payment"] * 6 + ["credit_note", "write_off"]


def user_events(rng, user_id, days, transactions, amended=True):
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
    if amended and rng.random() < 0.7:
        events += receivables(
            rng, user_id, transactions, currencies, lambda: START + rng.randint(0, last) * step
        )
        events += corrections(rng, events, lambda: START + rng.randint(0, last) * step)
    return [event.to_event() for event in events]


def receivables(rng, user_id, transactions, currencies, some_time):
    """Money on account or for several debts, instalments, and amendments."""
    events, names = [], [f"t{number}" for number in range(transactions)]
    for number in range(rng.randint(0, transactions + 1)):
        key, at, name = f"x{number}", some_time(), rng.choice(names)
        amount, currency = Decimal(rng.choice([30, 100, 1000, 4000])), rng.choice(currencies)
        match rng.choice(["account"] * 3 + ["several", "loan", "extension", "dispute", "limit"]):
            case "account":
                kind, stated = rng.choice(KINDS), rng.choice([None, None, currency])
                paid = Repayment(key, rng.choice([None, None, name]), user_id, at, amount, kind)
                events.append(replace(paid, currency=stated, undated=rng.random() < 0.2))
                if rng.random() < 0.2:
                    events.append(Repayment(f"{key}/r", None, user_id, at, None, "reversal", key))
            case "several":
                parts = {rng.choice(names): amount / 2, rng.choice(names): amount / 4}
                events.append(Repayment(key, None, user_id, at, amount, allocations=parts))
            case "loan":
                events += [
                    Transaction(
                        f"{key}/{n}", user_id, at, amount, currency, due, None, None, 2 * amount
                    )
                    for n, due in enumerate([at + timedelta(days=60), at + timedelta(days=30)])
                ]
            case "extension":
                due = at + timedelta(days=rng.choice([1, 30, 200]))
                events.append(Amendment(key, user_id, at, "extension", name, due))
            case "dispute":
                events.append(
                    Amendment(key, user_id, at, "dispute", name, None, rng.choice([None, amount]))
                )
                if kind := rng.choice([None, "dispute_ended", "dispute_lost"]):
                    events.append(Amendment(f"{key}/end", user_id, some_time(), kind, name))
            case "limit":
                kind, limit = rng.choice(["limit", "limit_restated"]), rng.choice([None, amount])
                events.append(Amendment(key, user_id, at, kind, amount=limit, currency=currency))
    return events


def corrections(rng, events, some_time):
    revised = []
    for event in events:
        for revision in range(1, rng.choice([0] * 12 + [1, 1, 2]) + 1):
            changes = [{"void": True}, {}]
            if isinstance(event, Transaction):
                at = some_time()
                changes += [{"amount": Decimal(20)}, {"created_at": at, "due_at": at}]
            elif isinstance(event, Amendment):
                changes += [{"effective_at": min(some_time(), event.due_at or some_time())}]
            else:
                changes += [{"settled_at": some_time()}]
                changes += [{"transaction_id": "t0"}] * (not event.allocations)
            revised.append(replace(event, revision=revision, **rng.choice(changes)))
    return revised


def with_repeats(rng, events, conflicts=0.0):
    """Adds duplicates and, with `conflicts`, events that reuse an id."""
    repeats = [event for event in events if rng.random() < 0.15]
    rivals = [replace(event, at_us=event.at_us + 1) for event in events if rng.random() < conflicts]
    return events + repeats + rivals


def in_arrival_order(rng, events, late_days):
    lateness = rng.choice([0, 0.1, 0.5])

    def arrival(event):
        days = rng.uniform(0, late_days) if rng.random() < lateness else 0
        return event.at_us + days * DAY_US, rng.random()

    return sorted(events, key=arrival)
