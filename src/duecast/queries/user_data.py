"""All that is stored of one user, in a form that a person can read."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from duecast.core.aging import aging_of
from duecast.core.calendar import Calendar, date_of
from duecast.core.units import decimal_of, time_of
from duecast.errors import DuecastError
from duecast.schemas.records import Amendment, Repayment, Transaction, record_of
from duecast.state.accounts import full_history, load_account
from duecast.state.decisions import Decision
from duecast.state.store import Store


def export_user(
    store: Store, user_id: str, calendar: Calendar, decisions: Sequence[Decision] = ()
) -> dict[str, Any]:
    account = load_account(store, user_id, calendar)
    if account is None and decisions:
        return {"user_id": user_id, "decisions": decisions}
    if account is None:
        raise DuecastError(f"there is no account for user {user_id!r}")
    record = account.record
    if record.erased_at_us:
        return {"user_id": user_id, "erased_at": time_of(record.erased_at_us)}
    events, forecasts = full_history(store, account)
    aging = aging_of(account.profile, record.day)
    open_e4 = {aging.currency: aging.open_e4, **aging.other_open_e4}
    by_age = "overdue" if aging.days_past_due else "current"
    records = list(map(record_of, events))
    return {
        "user_id": user_id,
        "as_of": date_of(record.day),
        "sequence": account.sequence,
        "open_dead_letters": list(record.gaps or ()),
        "status": record.status or ("default" if aging.any_default else by_age),
        "days_past_due": aging.days_past_due,
        "open_amounts": {currency: decimal_of(e4) for currency, e4 in open_e4.items()},
        "credit_balances": {name: decimal_of(e4) for name, e4 in (aging.credit_e4 or {}).items()},
        "recent_high_scores": [
            {"score": score, "until": date_of(day)} for score, day in record.warnings.highs
        ],
        "active_warnings": {
            name: asdict(warning) for name, warning in record.warnings.active.items()
        },
        "warnings_raised": record.warnings.episodes,
        "transactions": [each for each in records if isinstance(each, Transaction)],
        "repayments": [each for each in records if isinstance(each, Repayment)],
        "amendments": [each for each in records if isinstance(each, Amendment)],
        "forecasts": {key: asdict(forecast) for key, forecast in forecasts.items()},
        "decisions": decisions,
    }
