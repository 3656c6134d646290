"""What the engine reads of users' archives. Each is decoded once in a batch."""

from collections.abc import Iterable

from duecast.core.account import Account
from duecast.core.archive import Archive
from duecast.core.events import TransactionCreated
from duecast.core.history import History
from duecast.core.outcome import Outcome
from duecast.state.accounts import open_archive
from duecast.state.store import Store


class Archives:
    def __init__(self, store: Store) -> None:
        self._store, self._opened = store, dict[str, Archive]()

    def open(self, history: History) -> Archive:
        user_id = history.user_id
        if user_id not in self._opened:
            self._opened[user_id] = open_archive(self._store, user_id, history.unsaved_chunks)
        return self._opened[user_id]

    def close_all(self) -> None:
        self._opened = {}

    def transactions(self, account: Account) -> dict[str, TransactionCreated]:
        events = account.history.all_events(self.open(account.history))
        standing = account.fold.corrections.standing(events)
        return {e.transaction_id: e for e in standing if isinstance(e, TransactionCreated)}

    def recall_forecasts(self, account: Account, outcomes: Iterable[Outcome]) -> None:
        """Those of debts that closed long ago go back into the account."""
        forecasts, archive = account.record.forecasts, self.open(account.history)
        keys = {outcome.transaction.transaction_id for outcome in outcomes}
        for key in filter(account.history.is_archived, forecasts.lacking(keys)):
            if key not in archive.forecasts:
                archive.load(account.record.chunk_ids)
            if key in archive.forecasts:
                forecasts.keep(key, archive.forecasts[key])
