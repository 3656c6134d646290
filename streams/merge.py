"""Merge one partition of the two input topics by event time.

The topics share no order. Read naively, a backlog would show months of transactions before their
repayments, and everyone would look overdue.
"""

from collections import deque
from datetime import datetime
from typing import Any, NamedTuple

from duecast.core.events import EARLIEST_TIME

ENTRY_OVERHEAD_BYTES = 700


class Entry(NamedTuple):
    at: datetime
    event: Any  # an event, or in the lane of reports a fraud report
    offset: int
    size: int
    message: Any


class Lane:
    """What has been fetched from one partition of one topic and not yet processed."""

    def __init__(self) -> None:
        self.entries: deque[Entry] = deque()
        self.size = 0
        self.fetched_to: int | None = None
        self.at_end = False

    @property
    def position(self) -> int | None:
        """Everything before this offset has been handed on."""
        return self.entries[0].offset if self.entries else self.fetched_to

    @property
    def idle(self) -> bool:
        return self.at_end and not self.entries


class Merge:
    def __init__(self, patience_seconds: float) -> None:
        """`patience_seconds` is how long one topic's records wait for an empty other topic."""
        self.transactions, self.repayments, self.reports = Lane(), Lane(), Lane()
        self._reached = EARLIEST_TIME
        self._patience_seconds = patience_seconds
        self._waiting: tuple[Lane, float] | None = None

    def take(self, limit: int, now: float) -> list[Entry]:
        taken: list[Entry] = []
        transactions, repayments = self.transactions, self.repayments
        drawn, repaid = transactions.entries, repayments.entries
        while len(taken) < limit:
            if drawn and repaid:
                self._waiting = None
                # The earlier of the first two, so that one far-off time holds nobody up.
                if len(drawn) > 1:
                    drawn_at = min(drawn[0][0], drawn[1][0])
                elif transactions.at_end:
                    drawn_at = drawn[0][0]
                else:
                    break
                if len(repaid) > 1:
                    repaid_at = min(repaid[0][0], repaid[1][0])
                elif repayments.at_end:
                    repaid_at = repaid[0][0]
                else:
                    break
                lane = transactions if drawn_at <= repaid_at else repayments
            elif drawn or repaid:
                lane, other = (transactions, repayments) if drawn else (repayments, transactions)
                if not (other.at_end and self._waited(lane, now)):
                    break
            else:
                self._waiting = None
                break
            entry = lane.entries.popleft()
            lane.size -= entry.size
            taken.append(entry)
        if taken:
            self._reached = taken[-1].at
        return taken

    def take_reports(self) -> list[Entry]:
        """Those whose transactions have been handed on, as far as time can tell."""
        taken, lane, caught_up = [], self.reports, self.transactions.idle
        while lane.entries and (caught_up or lane.entries[0].at <= self._reached):
            taken.append(lane.entries.popleft())
            lane.size -= taken[-1].size
        return taken

    def _waited(self, lane: Lane, now: float) -> bool:
        if self._waiting is None or self._waiting[0] is not lane:
            self._waiting = (lane, now)
        return now - self._waiting[1] >= self._patience_seconds
