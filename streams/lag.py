"""Watches where the input ends. That also tells by when a record had arrived."""

import time
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future

from duecast.streams.kafka import Offsets, Position
from duecast.streams.servers import Servers

MOST_SIGHTINGS = 100


class LagWatch:
    """One for each assignment."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._asked: Future[Offsets] | None = None
        self._sightings: deque[tuple[float, Offsets]] = deque()  # of ends not yet reached

    def lag(self, positions: Collection[Position], processed: Offsets) -> int | None:
        """From the ends that the last call asked for. Raises if Kafka could not say."""
        asked, servers, own = self._asked, self._servers, list(positions)
        if asked and not asked.done():
            return None

        def ask() -> Offsets:
            servers.binder.check_topics()
            servers.store.note_attended({partition for _, partition in own})
            return servers.topics.end_offsets(own)

        self._asked = servers.asker.submit(ask)
        if not asked:
            return None
        ends = asked.result()
        if len(self._sightings) < MOST_SIGHTINGS:
            self._sightings.append((time.monotonic(), ends))
        return sum(max(end - processed.get(at, 0), 0) for at, end in ends.items())

    def arrived_by(self, offsets: Offsets) -> float:
        """When all records before these offsets were there. Their timestamps may say anything."""
        while self._sightings:
            seen_at, ends = self._sightings[0]
            if all(offset <= ends.get(at, 0) for at, offset in offsets.items()):
                return seen_at
            self._sightings.popleft()
        return time.monotonic()
