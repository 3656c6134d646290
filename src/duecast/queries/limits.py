"""What a user owes, holds and may owe in one currency."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from duecast.core.account import Account
from duecast.core.events import TRANSACTION_TAG, TransactionCreated
from duecast.core.units import decimal_of, decimal_or_none
from duecast.state.accounts import open_archive
from duecast.state.decisions import Hold
from duecast.state.store import Store


def lenders_limit(account: Account, currency: str) -> Decimal | None:
    """The newest that was stated."""
    evidence = account.profile.evidence.get(currency)
    return decimal_or_none(evidence.limit_e4) if evidence else None


def owed(account: Account, currency: str) -> Decimal:
    debts = (
        each for each in account.profile.debts.values() if each.transaction.currency == currency
    )
    return decimal_of(sum(debt.unpaid_e4 for debt in debts))


def drawn_among(store: Store, account: Account, transaction_ids: Collection[str]) -> set[str]:
    """Those that are in the account, whether open, closed or void."""
    found, history = account.profile.debts.keys() & transaction_ids, account.history
    if sought := {(TRANSACTION_TAG, key) for key in transaction_ids if key not in found}:
        archive = open_archive(store, account.user_id, {})
        events = history.mentioning(sought, history.recent_events(), lambda _: archive)
        found |= {each.transaction_id for each in events if type(each) is TransactionCreated}
    return found


def standing_holds(store: Store, account: Account, holds: Mapping[str, Hold]) -> dict[str, Hold]:
    """`holds` must have been read before the account, or one could be missing from both."""
    now = datetime.now(UTC)
    unexpired = {key: hold for key, hold in holds.items() if hold.expires_at > now}
    drawn = drawn_among(store, account, unexpired)
    return {key: hold for key, hold in unexpired.items() if key not in drawn}


def held(holds: Mapping[str, Hold], currency: str) -> Decimal:
    return sum((each.amount for each in holds.values() if each.currency == currency), decimal_of(0))
