"""Which partitions may be fetched in a backlog.

Those that are far behind go one at a time. Only one partition's accounts then need room in the
cache, and they are saved once, when its turn ends. Partitions that are nearly caught up never wait.
"""

from collections.abc import Mapping

from duecast.streams.kafka import Position
from duecast.streams.merge import Lane

FAR_BEHIND_RECORDS = 10_000
TURN_SECONDS = 60.0


class Turns:
    def __init__(self) -> None:
        self.partition, self._ends_at = -1, 0.0

    def waiting(self, lanes: Mapping[Position, Lane], now: float) -> set[Position]:
        behind = {at[1] for at, lane in lanes.items() if lane.backlog > FAR_BEHIND_RECORDS}
        if not behind:
            return set()
        if self.partition not in behind or now >= self._ends_at:
            later = {partition for partition in behind if partition > self.partition}
            self.partition, self._ends_at = min(later or behind), now + TURN_SECONDS
        # A paused lane could not tell us that it is no longer at its end.
        unread = (at for at, lane in lanes.items() if lane.unfetched > 0)
        return {at for at in unread if at[1] in behind and at[1] != self.partition}
