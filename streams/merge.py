"""Merge one partition of the two input topics by event time.

The topics share no order. Read naively, a backlog would show months of transactions before their
repayments, and everyone would look overdue.
"""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct

from duecast.core.events import EARLIEST_TIME

MESSAGE_OVERHEAD_BYTES = 400
DECODED_AT_ONCE = 64


class Entry(Struct, gc=False):
    at: datetime
    event: Any  # an event, or in the lane of reports a fraud report
    message: Any


class Lane:
    """What has been fetched from one partition of one topic and not yet processed."""

    def __init__(self, decode: Callable[[list[Any]], list[Entry]]) -> None:
        """`decode` deals with the messages that hold no event for this lane, and leaves them out.

        It is called late, so that an event is still in the processor's cache when it is applied.
        """
        self._decode = decode
        self.entries: deque[Entry] = deque()
        self.undecoded: deque[Any] = deque()
        self.size = 0  # of the undecoded
        self.fetched_to: int | None = None
        self.unfetched = 0  # as of the last fetch
        self.at_end = False

    @property
    def position(self) -> int | None:
        """Everything before this offset has been handed on."""
        if not (self.entries or self.undecoded):
            return self.fetched_to
        offset: int = (self.entries[0].message if self.entries else self.undecoded[0]).offset()
        return offset

    @property
    def backlog(self) -> int:
        return self.unfetched + len(self.undecoded)

    @property
    def idle(self) -> bool:
        return self.at_end and not (self.entries or self.undecoded)

    def add(self, messages: list[Any]) -> None:
        self.undecoded += messages
        self.size += _size(messages)

    def next_time(self) -> datetime | None:
        """The earlier of the first two, so that one far-off time holds nobody up.

        None if there is no entry, or the second is still to be fetched.
        """
        entries = self.entries
        while len(entries) < 2:
            if not self.undecoded:
                return entries[0].at if entries and self.at_end else None
            count = min(len(self.undecoded), DECODED_AT_ONCE)
            messages = [self.undecoded.popleft() for _ in range(count)]
            self.size -= _size(messages)
            entries += self._decode(messages)
        first, second = entries[0].at, entries[1].at
        return first if first <= second else second


def _size(messages: list[Any]) -> int:
    return sum(map(len, messages)) + MESSAGE_OVERHEAD_BYTES * len(messages)


class Merge:
    def __init__(
        self, transactions: Lane, repayments: Lane, reports: Lane, patience_seconds: float
    ) -> None:
        """`patience_seconds` is how long one topic's records wait for an empty other topic."""
        self.transactions, self.repayments, self.reports = transactions, repayments, reports
        self._reached = EARLIEST_TIME
        self._patience_seconds = patience_seconds
        self._waiting: tuple[Lane, float] | None = None

    def take(self, limit: int, now: float) -> list[Entry]:
        taken: list[Entry] = []
        transactions, repayments = self.transactions, self.repayments
        drawn, repaid = transactions.entries, repayments.entries
        drawn_at, repaid_at = transactions.next_time(), repayments.next_time()
        for _ in range(limit):
            if drawn_at and repaid_at:
                self._waiting, lane = None, transactions if drawn_at <= repaid_at else repayments
            elif bool(drawn) == bool(repaid):
                self._waiting = None
                break
            else:
                lane, other = (transactions, repayments) if drawn else (repayments, transactions)
                if not (other.at_end and self._waited(lane, now)):
                    break
            taken.append(lane.entries.popleft())
            if lane is transactions:
                drawn_at = lane.next_time()
            else:
                repaid_at = lane.next_time()
        if taken:
            self._reached = taken[-1].at
        return taken

    def take_reports(self) -> list[Entry]:
        """Those whose transactions have been handed on, as far as time can tell."""
        taken, lane, caught_up = [], self.reports, self.transactions.idle
        while (lane.next_time() or lane.entries) and (
            caught_up or lane.entries[0].at <= self._reached
        ):
            taken.append(lane.entries.popleft())
        return taken

    def _waited(self, lane: Lane, now: float) -> bool:
        if self._waiting is None or self._waiting[0] is not lane:
            self._waiting = (lane, now)
        return now - self._waiting[1] >= self._patience_seconds
