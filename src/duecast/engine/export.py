"""All that is stored of one user, in a form that a person can read."""

from operator import attrgetter
from typing import Any

from msgspec.structs import asdict

from duecast.core.account import Account
from duecast.core.calendar import Calendar, date_of
from duecast.core.events import Event, Transaction
from duecast.core.forecasts import Forecast
from duecast.core.standing import standing_of
from duecast.engine.ports import Store
from duecast.engine.stored import archive_from, record_from
from duecast.errors import DuecastError


def load_account(store: Store, user_id: str, calendar: Calendar) -> Account | None:
    stored = store.load([user_id]).get(user_id)
    return Account(user_id, calendar, record_from(stored)) if stored else None


def full_history(store: Store, account: Account) -> tuple[list[Event], dict[str, Forecast]]:
    """Every event in order, and every forecast, archived ones included."""
    chunks = store.load_chunks(account.user_id) if account.record.chunk_ids else {}
    archive = archive_from(account, chunks)
    events = sorted((archive.events | account.recent_events()).values(), key=attrgetter("order"))
    return events, archive.forecasts | account.record.forecasts.everything()


def export_user(store: Store, user_id: str, calendar: Calendar) -> dict[str, Any]:
    account = load_account(store, user_id, calendar)
    if account is None:
        raise DuecastError(f"there is no account for user {user_id!r}")
    record = account.record
    if record.erased_at:
        return {"user_id": user_id, "erased_at": record.erased_at}
    events, forecasts = full_history(store, account)
    standing = standing_of(account.book, record.day)
    return {
        "user_id": user_id,
        "as_of": date_of(record.day),
        "sequence": account.sequence,
        "status": standing.status,
        "days_past_due": standing.days_past_due,
        "open_amounts": {standing.currency: standing.open_amount, **standing.other_open_amounts},
        "recent_high_scores": [
            {"score": score, "until": date_of(day)} for score, day in record.watch.highs
        ],
        "active_warnings": {name: asdict(alert) for name, alert in record.watch.active.items()},
        "warnings_raised": record.watch.episodes,
        "transactions": [event for event in events if isinstance(event, Transaction)],
        "repayments": [event for event in events if not isinstance(event, Transaction)],
        "forecasts": {key: asdict(forecast) for key, forecast in forecasts.items()},
    }
