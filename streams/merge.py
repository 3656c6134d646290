"""Merge one partition of the input topics by event time.

The topics share no order. Read naively, a backlog would show months of transactions before their
repayments, and everyone would look overdue.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from duecast.core.events import EARLIEST_US, LATEST_US

MESSAGE_OVERHEAD_BYTES = 400
DECODED_AT_ONCE = 64


class InputRecord(Struct, gc=False):
    at_us: int
    event: Any  # an event or a `GapNotice`, or in the buffer of reports a fraud report
    message: Any


class PartitionBuffer:
    """What has been fetched from one partition of one topic and not yet processed."""

    def __init__(self, decode: Callable[[list[Any]], list[InputRecord]], start: int = 0) -> None:
        """`decode` deals with the messages that hold no event for this buffer, and leaves them out.

        It is called late, so that an event is still in the processor's cache when it is applied.
        """
        self._decode = decode
        self.records: deque[InputRecord] = deque()
        self.undecoded: deque[Any] = deque()
        self.size = 0  # of the undecoded
        self.fetched_to = start
        self.unfetched = 0  # as of the last fetch
        self.at_end = False

    @property
    def position(self) -> int:
        """Everything before this offset has been handed on."""
        if not (self.records or self.undecoded):
            return self.fetched_to
        offset: int = (self.records[0].message if self.records else self.undecoded[0]).offset()
        return offset

    @property
    def backlog(self) -> int:
        return self.unfetched + len(self.undecoded)

    @property
    def idle(self) -> bool:
        return self.at_end and not (self.records or self.undecoded)

    def add(self, messages: list[Any]) -> None:
        self.undecoded += messages
        self.size += _size(messages)

    def next_at_us(self) -> int | None:
        """The earlier of the first two, so that one far-off time holds nobody up.

        None if there is no record, or the second is still to be fetched.
        """
        records = self.records
        while len(records) < 2:
            if not self.undecoded:
                return records[0].at_us if records and self.at_end else None
            count = min(len(self.undecoded), DECODED_AT_ONCE)
            messages = [self.undecoded.popleft() for _ in range(count)]
            self.size -= _size(messages)
            records += self._decode(messages)
        first, second = records[0].at_us, records[1].at_us
        return first if first <= second else second


def _size(messages: list[Any]) -> int:
    return sum(map(len, messages)) + MESSAGE_OVERHEAD_BYTES * len(messages)


class TimeMerge:
    def __init__(
        self,
        patience_seconds: float,
        transactions: PartitionBuffer,
        repayments: PartitionBuffer,
        amendments: PartitionBuffer,
        reports: PartitionBuffer,
    ) -> None:
        """`patience_seconds` is how long records wait for empty transactions or repayments."""
        self.transactions, self.repayments = transactions, repayments
        self.amendments, self.reports = amendments, reports
        self._reached_us = EARLIEST_US
        self._patience_seconds = patience_seconds
        self._waiting: tuple[PartitionBuffer, float] | None = None

    @property
    def relief_waiting(self) -> bool:
        """Something unread may yet make a debt less overdue."""
        return not (self.repayments.idle and self.amendments.idle)

    def take(self, limit: int, now: float) -> list[InputRecord]:
        taken: list[InputRecord] = []
        while (amended_at_us := self.amendments.next_at_us()) or self.amendments.idle:
            if not self._take_before(amended_at_us or LATEST_US, taken, limit, now):
                break
            taken.append(self.amendments.records.popleft())
        if taken:
            self._reached_us = taken[-1].at_us
        return taken

    def _take_before(self, until_us: int, taken: list[InputRecord], limit: int, now: float) -> bool:
        """Add transactions and repayments. Returns whether an amendment of that time is next."""
        transactions, repayments = self.transactions, self.repayments
        drawn, repaid = transactions.records, repayments.records
        drawn_at_us, repaid_at_us = transactions.next_at_us(), repayments.next_at_us()
        for _ in range(limit - len(taken)):
            if drawn_at_us and repaid_at_us:
                self._waiting = None
                buffer = transactions if drawn_at_us <= repaid_at_us else repayments
            elif bool(drawn) != bool(repaid):
                buffer, other = (transactions, repayments) if drawn else (repayments, transactions)
                if not (other.at_end and self._waited(buffer, now)):
                    break
            elif until_us < LATEST_US and transactions.idle and repayments.idle:
                return self._waited(self.amendments, now)
            else:
                self._waiting = None
                break
            if buffer is transactions:
                if (drawn_at_us or 0) > until_us:
                    return True
                taken.append(drawn.popleft())
                drawn_at_us = buffer.next_at_us()
            else:
                if (repaid_at_us or 0) >= until_us:
                    return True
                taken.append(repaid.popleft())
                repaid_at_us = buffer.next_at_us()
        return False

    def take_reports(self) -> list[InputRecord]:
        """Those whose transactions have been handed on, as far as time can tell."""
        taken, buffer, caught_up = [], self.reports, self.transactions.idle
        while (buffer.next_at_us() or buffer.records) and (
            caught_up or buffer.records[0].at_us <= self._reached_us
        ):
            taken.append(buffer.records.popleft())
        return taken

    def _waited(self, buffer: PartitionBuffer, now: float) -> bool:
        if self._waiting is None or self._waiting[0] is not buffer:
            self._waiting = (buffer, now)
        return now - self._waiting[1] >= self._patience_seconds
