"""The one way from a store's bytes to an account, in any format."""

from collections.abc import Collection

from msgspec import DecodeError

from duecast.core.account import Account
from duecast.core.aging import aging_of
from duecast.core.archive import Archive, Chunk
from duecast.core.calendar import Calendar
from duecast.core.events import Event
from duecast.core.forecasts import Forecast
from duecast.errors import DuecastError
from duecast.state.format import decode_account, decode_chunk
from duecast.state.store import Store


def account_from(store: Store, user_id: str, stored: bytes | None, calendar: Calendar) -> Account:
    """With nothing stored, an empty account."""
    if not stored:
        return Account(user_id, calendar)
    try:
        record, fold = decode_account(stored)
        if fold:
            return Account(user_id, calendar, record, fold)
        account = Account.refolded(user_id, calendar, record, open_archive(store, user_id, {}))
        # Today's rules may want the user scored sooner than those that stored the account.
        wake_days = record.wake_day, aging_of(account.profile, record.day).wake_day
        if record.event_count:
            record.wake_day = min(filter(None, wake_days), default=0)
        return account
    except DecodeError as error:
        raise DuecastError(
            f"the account of user {user_id!r} is damaged, or a newer duecast stored it: {error}"
        ) from None


def load_account(store: Store, user_id: str, calendar: Calendar) -> Account | None:
    stored = store.load([user_id]).get(user_id)
    return account_from(store, user_id, stored, calendar) if stored else None


def erased_among(store: Store, user_ids: Collection[str]) -> set[str]:
    stored = store.load(user_ids) if user_ids else {}
    return {user_id for user_id, each in stored.items() if decode_account(each)[0].erased_at_us}


def full_history(store: Store, account: Account) -> tuple[list[Event], dict[str, Forecast]]:
    """Every version of every event in order, and every forecast, archived ones included."""
    archive = open_archive(store, account.user_id, account.history.unsaved_chunks)
    events = account.history.all_events(archive)
    return events, archive.forecasts | account.record.forecasts.everything()


def open_archive(store: Store, user_id: str, unsaved: dict[bytes, Chunk]) -> Archive:
    def fetch(chunk_ids: Collection[bytes]) -> dict[bytes, Chunk]:
        stored = store.load_chunks(user_id, [key for key in chunk_ids if key not in unsaved])
        held = {key: unsaved[key] for key in chunk_ids if key in unsaved}
        return held | {key: decode_chunk(chunk) for key, chunk in stored.items()}

    return Archive(user_id, fetch)
