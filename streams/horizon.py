"""Tells when all input that there was at one moment has been applied.

A record for one of our users can lie on any partition, whose owner sends it on. So every
partition must be saved up to its end, and then ours must be read up to their new ends.
"""

import time
from collections.abc import Collection
from concurrent.futures import Future

from duecast.schemas import INPUTS
from duecast.streams.kafka import Offsets, Position
from duecast.streams.servers import Servers

RECHECK_SECONDS = 0.2


class Horizon:
    def __init__(self, servers: Servers, own: Collection[Position], today: int) -> None:
        self.started_at, self.today = time.monotonic(), today
        self._servers, self._own = servers, list(own)
        self._others_are_done, self._recheck_at = False, 0.0
        self._saved: Future[Offsets] | None = None
        name = servers.topics.name
        self._ask([(name(t), p) for t in INPUTS for p in range(servers.partition_count)])

    def is_reached(self, processed: Offsets) -> bool:
        if not self._ends.done():
            return False
        if self._others_are_done:
            return self._covers(processed)
        if self._saved is None and time.monotonic() >= self._recheck_at:
            self._saved = self._servers.asker.submit(self._servers.store.saved_offsets)
        if self._saved and self._saved.done():
            if self._covers(self._saved.result()):
                self._others_are_done = True
                self._ask(self._own)
            self._saved, self._recheck_at = None, time.monotonic() + RECHECK_SECONDS
        return False

    def _ask(self, positions: list[Position]) -> None:
        self._ends = self._servers.asker.submit(self._servers.topics.end_offsets, positions)

    def _covers(self, offsets: Offsets) -> bool:
        return all(offsets.get(at, 0) >= end for at, end in self._ends.result().items())
