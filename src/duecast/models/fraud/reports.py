"""Confirmed frauds, and an index of the recent ones by the attribute values that they share."""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.events import FraudReported, TransactionCreated
from duecast.core.units import DAY_US, ONE_E4

COUNT_DAYS = (1, 7, 30, 60)
HORIZON_US = COUNT_DAYS[-1] * DAY_US
LISTED_REPORTS = 12
REPORT_COLUMNS = ("present", "age_days", "amount", "same_user")  # an amount of 0 is unknown
REPORT_FEATURES = len(COUNT_DAYS) + LISTED_REPORTS * len(REPORT_COLUMNS)


class _Entry(NamedTuple):
    at_us: int
    user_id: str
    transaction_id: str
    amount: float
    keys: tuple[tuple[int, str], ...]


class ReportIndex:
    """Holds the first report of each transaction, whatever the order or repetition of reports."""

    def __init__(self, fields: Sequence[str], capacity: int = 200_000) -> None:
        """`fields` are the model's. Beyond `capacity` reports, the oldest are `crowded_out`."""
        self.fields, self.crowded_out = tuple(fields), 0
        self._capacity, self._expired_before_us = capacity, 0
        self._newest_dropped_us = 0
        self._first: dict[tuple[str, str], _Entry] = {}
        self._by_key: dict[tuple[int, str], list[_Entry]] = {}
        self._by_age: list[_Entry] = []  # a heap, which may still hold replaced entries

    def __len__(self) -> int:
        return len(self._first)

    def add(self, report: FraudReported) -> None:
        identity = report.user_id, report.transaction_id
        amount = (report.amount_e4 or 0) / ONE_E4
        entry = _Entry(report.at_us, *identity, amount, tuple(self._keys(report)))
        held = self._first.get(identity)
        if entry.at_us < self._expired_before_us:
            self._newest_dropped_us = max(self._newest_dropped_us, entry.at_us)
            return
        if held and held <= entry:
            return
        if held:
            self._remove(held)
        self._first[identity] = entry
        heappush(self._by_age, entry)
        for key in entry.keys:
            insort(self._by_key.setdefault(key, []), entry)
        while len(self._by_age) > self._capacity:
            self.crowded_out += self._remove(heappop(self._by_age))

    def expire(self, now_us: int) -> None:
        """Drop what no payment from now on can see. Give the payments' time, not the reports'."""
        self._expired_before_us = max(self._expired_before_us, now_us - HORIZON_US)
        while self._by_age and self._by_age[0].at_us < self._expired_before_us:
            self._newest_dropped_us = max(self._newest_dropped_us, self._by_age[0].at_us)
            self._remove(heappop(self._by_age))

    def has_dropped_any_for(self, now_us: int) -> bool:
        """Whether a payment of that time might have seen one that has expired."""
        return self._newest_dropped_us >= now_us - HORIZON_US

    def forget(self, user_ids: Collection[str]) -> None:
        for entry in [each for each in self._first.values() if each.user_id in user_ids]:
            self._remove(entry)
        self._by_age = sorted(self._first.values())

    def features(self, transaction: TransactionCreated) -> NDArray[np.float32]:
        """[user and each field, counts and then the newest reports], from strictly earlier ones."""
        now_us = transaction.at_us
        features = np.zeros((1 + len(self.fields), REPORT_FEATURES), np.float32)
        for key in self._keys(transaction):
            if entries := self._by_key.get(key):
                end = bisect_left(entries, (now_us,))
                row: list[float] = [
                    end - bisect_left(entries, (now_us - days * DAY_US,)) for days in COUNT_DAYS
                ]
                for entry in reversed(entries[end - min(int(row[-1]), LISTED_REPORTS) : end]):
                    age_days = (now_us - entry.at_us) / DAY_US
                    row += 1, age_days, entry.amount, entry.user_id == transaction.user_id
                features[key[0], : len(row)] = row
        return features

    def _keys(self, event: FraudReported | TransactionCreated) -> Iterator[tuple[int, str]]:
        yield 0, event.user_id
        if event.attributes:
            for slot, field in enumerate(self.fields, 1):
                if value := event.attributes.get(field):
                    yield slot, value

    def _remove(self, entry: _Entry) -> bool:
        identity = entry.user_id, entry.transaction_id
        if self._first.get(identity) is not entry:
            return False
        del self._first[identity]
        for key in entry.keys:
            entries = self._by_key[key]
            del entries[bisect_left(entries, entry)]
            if not entries:
                del self._by_key[key]
        return True
