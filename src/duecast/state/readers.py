"""The two stores as a reader needs them: with their clocks, and with no claim on a partition."""

import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Protocol

from confluent_kafka import murmur2

from duecast.config import Settings
from duecast.errors import DuecastError, UnavailableError
from duecast.state.cassandra import CassandraStore
from duecast.state.sqlite import SqliteStore
from duecast.state.store import Store

REREAD_CLOCKS_SECONDS = 1.0


class ClockedStore(Store, Protocol):
    def clock_day(self, user_id: str) -> int:
        """Where the daily clock of the user's partition stands, or 0. Claims nothing."""


def open_read_only(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise DuecastError(f"there is no file {path}")
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)


class SqliteReader(SqliteStore):
    def __init__(self, path: Path) -> None:
        self._db, self._path, self._lock = open_read_only(path), path, Lock()
        try:
            self.clock_day("")
        except UnavailableError as error:
            self.close()
            raise DuecastError(f"{error}: is it a store of accounts?") from None

    def clock_day(self, user_id: str) -> int:
        with self._locked():
            return self._db.execute("SELECT max(day) FROM owners").fetchone()[0] or 0

    def load(self, user_ids: Collection[str]) -> dict[str, bytes]:
        with self._locked():
            return super().load(user_ids)

    def load_chunks(self, user_id: str, chunk_ids: Collection[bytes]) -> dict[bytes, bytes]:
        with self._locked():
            return super().load_chunks(user_id, chunk_ids)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise UnavailableError(f"{self._path} cannot be read ({error})") from None


class CassandraReader(CassandraStore):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._days: dict[int, int] = {}
        self._partition_count, self._reread_at = 1, 0.0

    def clock_day(self, user_id: str) -> int:
        if time.monotonic() >= self._reread_at:
            self._read_clocks()
        own = self._days.get(murmur2(user_id.encode(), self._partition_count))
        return own or max(self._days.values(), default=0)

    def _read_clocks(self) -> None:
        self.check_zone()
        count = self.fact("partitions") or ""
        if count.isdigit():  # not before the first worker, nor during a repartition
            self._partition_count = int(count)
        self._days = self.clock_days()
        self._reread_at = time.monotonic() + REREAD_CLOCKS_SECONDS
