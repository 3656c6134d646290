"""The embedded store: SQLite, in memory or in one file."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec import msgpack

from duecast.errors import UnavailableError
from duecast.state.store import Changes, Claim, Progress

_TABLES = """
CREATE TABLE IF NOT EXISTS accounts (user_id TEXT PRIMARY KEY, state BLOB, erased INT DEFAULT 0);
CREATE TABLE IF NOT EXISTS chunks (
    user_id TEXT, chunk_id BLOB, events BLOB, PRIMARY KEY (user_id, chunk_id));
CREATE TABLE IF NOT EXISTS alarms (
    part INT, day INT, user_id TEXT, PRIMARY KEY (part, day, user_id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS owners (part INT PRIMARY KEY, epoch INT, day INT);
CREATE TABLE IF NOT EXISTS progress (part INT PRIMARY KEY, state BLOB);
"""
_CLAIM = """INSERT INTO owners VALUES (?, 1, 0)
    ON CONFLICT DO UPDATE SET epoch = epoch + 1 RETURNING part, epoch, day"""
_SAVE_ACCOUNT = """INSERT INTO accounts VALUES (?, ?, 0)
    ON CONFLICT DO UPDATE SET state = excluded.state WHERE NOT erased"""
_SAVE_CHUNK = """INSERT OR REPLACE INTO chunks SELECT :user, :id, :events
    WHERE NOT EXISTS (SELECT 1 FROM accounts WHERE user_id = :user AND erased)"""


class SqliteStore:
    def __init__(self, path: Path | None = None) -> None:
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        self._db.executescript(_TABLES)

    def claim(self, partitions: Collection[int]) -> list[Claim]:
        with self._db:
            rows = [self._db.execute(_CLAIM, (each,)).fetchone() for each in partitions]
            saved = self._db.execute("SELECT part, state FROM progress")
            progress = {part: msgpack.decode(state, type=Progress) for part, state in saved}
        return [
            Claim(part, epoch, day, progress.get(part, Progress())) for part, epoch, day in rows
        ]

    def load(self, user_ids: Collection[str]) -> dict[str, bytes]:
        query = "SELECT user_id, state FROM accounts WHERE user_id = ?"
        return dict(row for user_id in user_ids for row in self._db.execute(query, (user_id,)))

    def shard(self, user_id: str) -> int:
        return 0

    def load_chunks(self, user_id: str, chunk_ids: Collection[bytes]) -> dict[bytes, bytes]:
        query = "SELECT chunk_id, events FROM chunks WHERE user_id = ? AND chunk_id = ?"
        return dict(row for key in chunk_ids for row in self._db.execute(query, (user_id, key)))

    def alarm_days(self, partition: int) -> set[int]:
        query = "SELECT DISTINCT day FROM alarms WHERE part = ?"
        return {day for (day,) in self._db.execute(query, (partition,))}

    def alarms(self, partition: int, day: int) -> set[str]:
        query = "SELECT user_id FROM alarms WHERE part = ? AND day = ?"
        return {user_id for (user_id,) in self._db.execute(query, (partition, day))}

    def save(self, changes: Sequence[Changes]) -> None:
        with self._db as db:
            for each in changes:
                part = each.claim.partition
                set_day = "UPDATE owners SET day = coalesce(?, day) WHERE part = ? AND epoch = ?"
                if not db.execute(set_day, (each.day, part, each.claim.epoch)).rowcount:
                    raise UnavailableError(f"partition {part} has another owner")
                db.executemany(_SAVE_ACCOUNT, each.accounts.items())
                for (user_id, chunk_id), events in each.chunks.items():
                    db.execute(_SAVE_CHUNK, {"user": user_id, "id": chunk_id, "events": events})
                db.executemany(
                    "INSERT OR IGNORE INTO alarms VALUES (?, ?, ?)",
                    ((part, day, user) for day, users in each.alarms.items() for user in users),
                )
                if each.progress:
                    state = msgpack.encode(each.progress)
                    db.execute("INSERT OR REPLACE INTO progress VALUES (?, ?)", (part, state))
                rung = ((part, day) for day in each.rung)
                db.executemany("DELETE FROM alarms WHERE part = ? AND day = ?", rung)

    def erase(self, user_id: str, marker: bytes) -> None:
        with self._db as db:
            db.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?, 1)", (user_id, marker))
            db.execute("DELETE FROM chunks WHERE user_id = ?", (user_id,))

    def scan(self) -> Iterator[tuple[str, bytes]]:
        return self._db.execute("SELECT user_id, state FROM accounts")

    def close(self) -> None:
        self._db.close()
