"""The accounts held in memory, within a budget, and which of them await saving."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping

from duecast.core.account import Account
from duecast.core.archive import Chunk
from duecast.core.calendar import Calendar
from duecast.state.accounts import account_from
from duecast.state.format import encode_account, encode_chunk
from duecast.state.store import Changes, Store


class AccountCache:
    def __init__(self, store: Store, calendar: Calendar, budget_bytes: int) -> None:
        self._store, self._calendar, self._budget_bytes = store, calendar, budget_bytes
        self.accounts: dict[str, Account] = {}
        self.changed: dict[str, int] = {}  # user to partition
        self._packed: dict[str, tuple[int, bytes]] = {}  # changed, and already in stored form
        self._with_chunks: set[str] = set()  # of the packed, those with chunks to save
        self._saving: dict[str, None] = {}  # a reload of these could be stale
        self._saving_chunks: list[tuple[dict[bytes, Chunk], bytes, Chunk]] = []
        self._by_age: OrderedDict[str, None] = OrderedDict()  # least recently saved first
        self._total_bytes = 0

    @property
    def overfull(self) -> bool:
        return self._total_bytes > self._budget_bytes

    @property
    def unsaved_count(self) -> int:
        """Of accounts. One that changed again after packing counts twice."""
        return len(self.changed) + len(self._packed)

    def is_unsaved(self, user_id: str) -> bool:
        return user_id in self.changed or user_id in self._packed

    def load(self, user_ids: Iterable[str]) -> None:
        missing = set(user_ids).difference(self.accounts)
        stored = self._store.load(missing) if missing else {}
        for user_id in sorted(missing):
            account = account_from(self._store, user_id, stored.get(user_id), self._calendar)
            self.accounts[user_id], self._by_age[user_id] = account, None
            self._weigh(account)

    def drop(self, user_id: str) -> None:
        self.changed.pop(user_id, None)
        self._packed.pop(user_id, None)
        if account := self.accounts.pop(user_id, None):
            self._total_bytes -= account.weight_bytes

    def evict(self) -> None:
        """Make room by dropping accounts that the store has in full."""
        while self.overfull and self._by_age:
            user_id, _ = self._by_age.popitem(last=False)
            if not (self.is_unsaved(user_id) or user_id in self._saving):
                self.drop(user_id)

    def pack(self, user_ids: Collection[str] | None = None) -> None:
        """Do the bulk of `take_changes` ahead of it. Call it between batches only."""
        for user_id in list(self.changed) if user_ids is None else self.changed.keys() & user_ids:
            partition = self.changed.pop(user_id)
            account = self.accounts[user_id]
            self._packed[user_id] = (
                partition,
                encode_account(account.record, account.fold_to_store()),
            )
            self._weigh(account)
            if account.history.unsaved_chunks:
                self._with_chunks.add(user_id)

    def take_changes(
        self, by_partition: Mapping[int, Changes], user_ids: Collection[str] | None = None
    ) -> None:
        """Of these users, or of all."""
        self.pack(user_ids)
        taken = self._packed if user_ids is None else filter(self.is_unsaved, user_ids)
        self._saving = dict.fromkeys(taken)
        for user_id in self._saving:
            partition, stored = self._packed.pop(user_id)
            changes = by_partition[partition]
            changes.accounts[user_id] = stored
            if user_id in self._with_chunks:
                self._with_chunks.remove(user_id)
                unsaved = self.accounts[user_id].history.unsaved_chunks
                for chunk_id, chunk in unsaved.items():
                    changes.chunks[user_id, chunk_id] = encode_chunk(chunk)
                    self._saving_chunks.append((unsaved, chunk_id, chunk))

    def mark_saved(self) -> None:
        for user_id in self._saving:
            self._by_age[user_id] = None
            self._by_age.move_to_end(user_id)
        for unsaved, chunk_id, chunk in self._saving_chunks:
            if unsaved[chunk_id] is chunk:  # a checkpoint may have been renewed meanwhile
                del unsaved[chunk_id]
        self._saving, self._saving_chunks = {}, []
        self.evict()

    def _weigh(self, account: Account) -> None:
        """A little over the truth. A new account is about to get its first debt."""
        record, fold = account.record, account.fold
        marks, unsent = account.history.marks, record.unsent_outcomes
        packed_bytes = (
            len(record.recent_events.packed)
            + len(record.forecasts.packed)
            + len(record.fraud_window)
            + len(fold.archived_profile)
            + len(fold.archived_ids.checksums) * 3 // 2
            + (sum(len(mark.profile) for mark in marks.values()) if marks else 0)
            + (sum(map(len, unsent.values())) if unsent else 0)
            + (sum(map(len, record.unsent_warnings)) if record.unsent_warnings else 0)
            + (150 * len(record.gaps) if record.gaps else 0)
            + (300 if record.backfill else 0)
        )
        debts = len(account.profile.debts) or not record.event_count
        weight = 3400 + 2 * packed_bytes + 1300 * debts
        self._total_bytes += weight - account.weight_bytes
        account.weight_bytes = weight
