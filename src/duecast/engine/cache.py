"""The accounts held in memory, within a budget, and which of them await saving."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping

from duecast.core.account import Account, Record
from duecast.core.calendar import Calendar
from duecast.engine.ports import Changes, Store
from duecast.engine.stored import record_from, to_stored


class AccountCache:
    def __init__(self, store: Store, calendar: Calendar, budget_bytes: int) -> None:
        self._store, self._calendar, self._budget_bytes = store, calendar, budget_bytes
        self.accounts: dict[str, Account] = {}
        self.changed: dict[str, int] = {}  # user to partition
        self._packed: dict[str, tuple[int, bytes]] = {}  # changed, and already in stored form
        self._with_chunks: set[str] = set()  # of the packed, those with chunks to save
        self._saving: dict[str, None] = {}  # a reload of these could be stale
        self._by_age: OrderedDict[str, None] = OrderedDict()  # least recently saved first
        self._total_bytes = 0

    @property
    def overfull(self) -> bool:
        return self._total_bytes > self._budget_bytes

    @property
    def unsaved_count(self) -> int:
        """Of accounts. One that changed again after packing counts twice."""
        return len(self.changed) + len(self._packed)

    def load(self, user_ids: Iterable[str]) -> None:
        missing = set(user_ids).difference(self.accounts)
        stored = self._store.load(missing) if missing else {}
        for user_id in sorted(missing):
            blob = stored.get(user_id, b"")
            record = record_from(blob) if blob else Record()
            record_bytes = len(blob) - len(record.snapshot)
            account = Account(user_id, self._calendar, record)
            self.accounts[user_id], self._by_age[user_id] = account, None
            self._weigh(account, record_bytes)

    def drop(self, user_id: str) -> None:
        self.changed.pop(user_id, None)
        self._packed.pop(user_id, None)
        if account := self.accounts.pop(user_id, None):
            self._total_bytes -= account.weight_bytes

    def evict(self) -> None:
        """Make room by dropping accounts that the store has in full."""
        while self.overfull and self._by_age:
            user_id, _ = self._by_age.popitem(last=False)
            if not (user_id in self.changed or user_id in self._packed or user_id in self._saving):
                self.drop(user_id)

    def pack(self) -> None:
        """Do the bulk of `take_changes` ahead of it. Call it between batches only."""
        for user_id, partition in self.changed.items():
            account = self.accounts[user_id]
            record = account.to_record()
            blob = to_stored(record)
            self._packed[user_id] = partition, blob
            self._weigh(account, len(blob) - len(record.snapshot))
            if account.new_chunks:
                self._with_chunks.add(user_id)
        self.changed.clear()

    def take_changes(self, by_partition: Mapping[int, Changes]) -> None:
        self.pack()
        for user_id, (partition, blob) in self._packed.items():
            changes = by_partition[partition]
            changes.accounts[user_id] = blob
            while user_id in self._with_chunks and (chunks := self.accounts[user_id].new_chunks):
                chunk_id, chunk = chunks.popitem()
                changes.chunks[user_id, chunk_id] = to_stored(chunk)
        self._saving, self._packed, self._with_chunks = dict.fromkeys(self._packed), {}, set()

    def mark_saved(self) -> None:
        for user_id in self._saving:
            self._by_age[user_id] = None
            self._by_age.move_to_end(user_id)
        self._saving = {}

    def _weigh(self, account: Account, record_bytes: int) -> None:
        # A little over the truth. A new account is about to get its first debt.
        weight = 3000 + 2 * record_bytes + 1000 * (len(account.book.debts) or not record_bytes)
        self._total_bytes += weight - account.weight_bytes
        account.weight_bytes = weight
