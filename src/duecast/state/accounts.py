"""The one way from a store's bytes to an account, in any format."""

from operator import attrgetter

from msgspec import DecodeError

from duecast.core.account import Account, AccountRecord, fold_of
from duecast.core.aging import aging_of
from duecast.core.archive import Archive, Chunk
from duecast.core.calendar import Calendar
from duecast.core.events import Event
from duecast.core.forecasts import Forecast
from duecast.errors import DuecastError, UnavailableError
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
        fold = fold_of(record, _archive(store, user_id, record, {}), user_id, calendar)
        account = Account(user_id, calendar, record, fold)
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


def load_archive(store: Store, account: Account) -> Archive:
    return _archive(store, account.user_id, account.record, account.unsaved_chunks)


def full_history(store: Store, account: Account) -> tuple[list[Event], dict[str, Forecast]]:
    """Every event in order, and every forecast, archived ones included."""
    archive = load_archive(store, account)
    events = sorted((archive.events | account.recent_events()).values(), key=attrgetter("order"))
    return events, archive.forecasts | account.record.forecasts.everything()


def _archive(
    store: Store, user_id: str, record: AccountRecord, unsaved: dict[bytes, Chunk]
) -> Archive:
    stored = store.load_chunks(user_id) if record.chunk_ids else {}
    if not stored.keys() | unsaved.keys() >= set(record.chunk_ids):
        # As when the user was erased a moment ago: a fresh look will tell.
        raise UnavailableError(f"the store lacks archived events of user {user_id!r}")
    chunks = (unsaved.get(each) or decode_chunk(stored[each]) for each in record.chunk_ids)
    return Archive(user_id, chunks)
