"""How far the stored accounts are behind the input, as a reader can tell."""

import time
from collections import defaultdict, deque
from math import inf
from threading import Event, Thread

from confluent_kafka import murmur2

from duecast.config import Settings
from duecast.errors import DuecastError, UnavailableError
from duecast.schemas import ACCOUNT_INPUTS
from duecast.state.cassandra import CassandraStore
from duecast.streams.kafka import Offsets, Topics

SAMPLE_SECONDS, RECOUNT_SECONDS = 0.25, 5
FIRST_SAVE_SECONDS = 6  # by when a busy worker has saved what there was as we started
MOST_SIGHTINGS = 4000


class Freshness:
    def __init__(self, settings: Settings, store: CassandraStore) -> None:
        self._settings, self._store, self._closing = settings, store, Event()
        self._sightings = defaultdict[int, deque[tuple[float, Offsets]]](deque)  # not saved yet
        self._saved_as_of: dict[int, float] = {}  # all that had arrived by then is saved
        self._unattended: set[int] = set()  # with unread input and no worker
        self._started_at, self._sampled_at, self._count = time.monotonic(), -inf, 0
        self._failure: str | None = None
        Thread(target=self._watch, name="freshness", daemon=True).start()

    def lag_seconds(self, user_id: str) -> float:
        """Infinite if it is not known, or nobody is working on it."""
        while not self._knows(user_id) and time.monotonic() < self._started_at + FIRST_SAVE_SECONDS:
            time.sleep(0.05)
        if (
            self._failure
            or time.monotonic() - self._sampled_at > self._settings.timeout_seconds / 2
        ):
            silence = f"Kafka at {self._settings.kafka_servers} or Cassandra does not answer"
            raise UnavailableError(self._failure or silence)
        if (partition := murmur2(user_id.encode(), self._count)) in self._unattended:
            return inf
        return self._sampled_at - self._saved_as_of.get(partition, -inf)

    def close(self) -> None:
        self._closing.set()

    def _knows(self, user_id: str) -> bool:
        if not self._count:
            return bool(self._failure)
        partition = murmur2(user_id.encode(), self._count)
        return partition in self._saved_as_of or partition in self._unattended

    def _watch(self) -> None:
        topics, count, recount_at = Topics(self._settings), 0, 0.0
        while not self._closing.is_set():
            try:
                if time.monotonic() >= recount_at:
                    count, recount_at = topics.ensure(), time.monotonic() + RECOUNT_SECONDS
                self._sample(topics, count)
                self._failure = None
            except DuecastError as error:
                self._failure = str(error)
            self._closing.wait(SAMPLE_SECONDS)

    def _sample(self, topics: Topics, count: int) -> None:
        names, asked_at = list(map(topics.name, ACCOUNT_INPUTS)), time.monotonic()
        ends = topics.end_offsets([(name, p) for name in names for p in range(count)])
        saved, attended = self._store.saved_offsets(), self._store.attended_partitions()
        for partition in range(count):
            sightings = self._sightings[partition]
            if len(sightings) < MOST_SIGHTINGS:
                sightings.append((asked_at, {(n, partition): ends[n, partition] for n in names}))
            while sightings and all(saved.get(at, 0) >= end for at, end in sightings[0][1].items()):
                self._saved_as_of[partition] = sightings.popleft()[0]
        self._unattended = {p for p in range(count) if self._sightings[p] and p not in attended}
        self._sampled_at, self._count = asked_at, count
