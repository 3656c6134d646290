"""Moves the daily clocks and ends holds, each only once no unread input can say otherwise."""

import time
from collections.abc import Iterator
from math import inf

import structlog
from confluent_kafka import murmur2

from duecast.core.units import DAY_US, time_of
from duecast.engine.engine import Engine
from duecast.engine.steps import Applied
from duecast.errors import UnavailableError
from duecast.state.format import decode_account
from duecast.streams.consumer import InputConsumer
from duecast.streams.horizon import Horizon
from duecast.streams.kafka import Offsets
from duecast.streams.servers import Servers

LARGEST_SKEW_US = DAY_US  # between this host's clock and Cassandra's

log = structlog.get_logger()


class Timekeeper:
    """One for each assignment."""

    def __init__(self, servers: Servers, engine: Engine, replay: bool, drain: bool) -> None:
        self._servers, self._engine, self._replay, self._drain = servers, engine, replay, drain
        self.settled_at = -inf  # all input that there was then has been applied
        self.is_drained = False
        self._horizon: Horizon | None = None
        self._idle_at: Offsets | None = None  # as the horizon began, in a drain
        self._today = 0
        self._rescoring: Iterator[Applied] | None = None

    def today(self) -> int:
        now_us = time.time_ns() // 1000
        if (today := self._engine.calendar.day_at(now_us)) != self._today and not self._replay:
            theirs_us = self._servers.store.now_us()
            if abs(now_us - theirs_us) > LARGEST_SKEW_US:
                raise UnavailableError(
                    f"this host's clock says {time_of(now_us):%F %R} UTC and Cassandra's "
                    f"{time_of(theirs_us):%F %R}: set the wrong one right"
                )
        self._today = today
        return today

    @property
    def ran_ahead(self) -> list[int]:
        """The partitions whose clocks stand at a day that has not come."""
        tomorrow, clocks = self.today() + 1, self._engine.clocks
        return [] if self._replay else [p for p, clock in clocks.items() if clock.day > tomorrow]

    def set_back(self, partitions: list[int]) -> Iterator[Applied]:
        """All accounts must be saved."""
        today, users = self._today, {partition: list[str]() for partition in partitions}
        for user_id, stored in self._servers.store.scan():
            home = murmur2(user_id.encode(), self._servers.partition_count)
            if home in users and decode_account(stored)[0].day > today:
                users[home].append(user_id)
        log.warning("setting the daily clock back", users=sum(map(len, users.values())))
        for partition, user_ids in users.items():
            yield from self._engine.set_back(partition, today, user_ids)
        self._horizon = self._rescoring = None

    @property
    def is_busy(self) -> bool:
        return self._rescoring is not None

    def go_on(self, has_traffic: bool) -> Iterator[Applied]:
        """Rescore some more users. A whole book at once would hold up live events."""
        if self._rescoring:
            self._engine.wakes_gently = has_traffic
            if part := next(self._rescoring, None):
                yield part
            else:
                self._rescoring = None

    def keep_time(self, consumer: InputConsumer, processed: Offsets) -> Iterator[Applied]:
        engine, horizon = self._engine, self._horizon
        engine.stepper.now = time.monotonic()
        idle_at = processed if self._drain and consumer.idle else None
        if self._rescoring:
            return
        if horizon is None:
            if idle_at is not None or (self._is_waiting() and not engine.stepper.is_backfilling):
                self._horizon = Horizon(self._servers, consumer.buffers, self.today())
                self._idle_at = idle_at
            return
        if not horizon.is_reached(processed):
            return
        self._horizon, self.settled_at = None, horizon.started_at
        is_end = idle_at is not None and idle_at == self._idle_at
        if is_end or (self._replay and not engine.stepper.is_backfilling):
            engine.wakes_gently = False
            yield from self._advance(horizon, is_end)
            self.is_drained = is_end
        elif not engine.stepper.is_backfilling:
            self._rescoring = self._advance(horizon, is_end)

    def _advance(self, horizon: Horizon, is_end: bool) -> Iterator[Applied]:
        day = min(horizon.today, self.today())
        if self._replay:
            day = self._last_day() if is_end else 0
        for partition, clock in self._engine.clocks.items():
            until = max(day, clock.latest_day) if self._replay else day
            yield from self._engine.advance(partition, until, inf if is_end else horizon.started_at)

    def _is_waiting(self) -> bool:
        now, today = self._engine.stepper.now, self.today()
        return any(
            clock.first_release <= now
            or clock.waits_for(clock.latest_day if self._replay else today)
            for clock in self._engine.clocks.values()
        )

    def _last_day(self) -> int:
        """Of all partitions, so that a replay ends on one day for everyone."""
        paces = (each.pace for each in self._servers.store.progress().values())
        return max((pace.latest_day for pace in paces), default=0)
