"""Short ways to write events. Days count from 2024-01-01."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from duecast.core.calendar import Calendar
from duecast.schemas.records import Amendment, Repayment, Transaction

START = datetime(2024, 1, 1, tzinfo=UTC)
UTC_CALENDAR = Calendar(ZoneInfo("UTC"))
DAY_ZERO = UTC_CALENDAR.day(START)


def at(day):
    return START + timedelta(days=day)


def money(amount):
    return None if amount is None else Decimal(str(amount))


def draw(name, day, amount=100, terms=30, limit=1000, currency="EUR", user="u", attributes=None):
    due_at = None if terms is None else at(day + terms)
    return Transaction(
        name, user, at(day), money(amount), currency, due_at, money(limit), attributes
    ).to_event()


def repay(name, day, amount=None, kind="payment", id=None, user="u"):
    return Repayment(id or f"{name}/{kind}", name, user, at(day), money(amount), kind).to_event()


def reverse(repayment, day):
    name, transaction_id = repayment.repayment_id, repayment.transaction_id
    return Repayment(
        f"{name}/r", transaction_id, repayment.user_id, at(day), None, "reversal", name
    ).to_event()


def pay(day, amount, id=None, user="u", **fields):
    """On account."""
    paid = Repayment(id or f"pay/{day}", None, user, at(day), money(amount), **fields)
    return paid.to_event()


def amend(kind, name, day, amount=None, due=None, currency=None, user="u"):
    due_at, key = None if due is None else at(due), f"{kind}/{name}/{day}"
    return Amendment(key, user, at(day), kind, name, due_at, money(amount), currency).to_event()


def revised(event, **changes):
    return replace(event, revision=event.revision + 1, **changes)


def conflict(what):
    return f"{what} is known with different content: send a correction with a higher revision"
