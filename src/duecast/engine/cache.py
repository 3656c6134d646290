"""The accounts held in memory, within a budget, and which of them await saving."""

from collections.abc import Iterable, Mapping

from duecast.core.account import Account
from duecast.core.calendar import Calendar
from duecast.engine.ports import Changes, Store
from duecast.engine.stored import record_from, to_stored


class AccountCache:
    def __init__(self, store: Store, calendar: Calendar, budget_bytes: int) -> None:
        self._store, self._calendar, self._budget_bytes = store, calendar, budget_bytes
        self.accounts: dict[str, Account] = {}
        self.changed: dict[str, int] = {}  # user to partition
        self._weights: dict[str, int] = {}  # least recently saved first
        self._total_bytes = 0

    @property
    def overfull(self) -> bool:
        return self._total_bytes > self._budget_bytes

    def load(self, user_ids: Iterable[str]) -> None:
        missing = {user_id for user_id in user_ids if user_id not in self.accounts}
        stored = self._store.load(missing) if missing else {}
        for user_id in missing:
            blob = stored.get(user_id, b"")
            account = Account(user_id, self._calendar, record_from(blob) if blob else None)
            self.accounts[user_id] = account
            self._weigh(account, blob)

    def drop(self, user_id: str) -> None:
        self.accounts.pop(user_id, None)
        self.changed.pop(user_id, None)
        self._total_bytes -= self._weights.pop(user_id, 0)

    def evict(self) -> None:
        """Make room. Call it only while no save is under way, or a reload could be stale."""
        if self.overfull:
            for user_id in [key for key in self._weights if key not in self.changed]:
                self.drop(user_id)
                if self._total_bytes < 0.8 * self._budget_bytes:
                    break

    def take_changes(self, by_partition: Mapping[int, Changes]) -> None:
        for user_id, partition in self.changed.items():
            account, changes = self.accounts[user_id], by_partition[partition]
            blob = changes.accounts[user_id] = to_stored(account.record)
            while account.new_chunks:
                chunk_id, chunk = account.new_chunks.popitem()
                changes.chunks[user_id, chunk_id] = to_stored(chunk)
            self._weigh(account, blob)
        self.changed = {}

    def _weigh(self, account: Account, blob: bytes) -> None:
        weight = 3000 + 3 * len(blob) + 1000 * len(account.book.debts)  # a little over the truth
        self._total_bytes += weight - self._weights.pop(account.user_id, 0)
        self._weights[account.user_id] = weight
