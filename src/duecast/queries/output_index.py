"""What the stream has published, kept in SQLite for the console. Repeats change nothing."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from duecast.core.aging import Status
from duecast.core.calendar import Calendar, date_of
from duecast.core.warnings import Severity
from duecast.errors import DuecastError, UnavailableError
from duecast.queries.answers import Shape
from duecast.schemas import SCORES, WARNINGS
from duecast.state.readers import open_read_only

FILE_NAME, FORMAT = "published.sqlite", 1
BAND_POINTS, TOP_BAND = 50, 950
HISTORY_DAYS, KEPT_WARNINGS = 730, 20_000

Feed = Literal["file", "none", "catching_up", "following", "interrupted"]

# Triggers keep the bands, so reading the distribution costs the same for any size of book.
_TABLES = f"""
BEGIN;
CREATE TABLE latest (
    user_id TEXT PRIMARY KEY, sequence INT, day INT, band INT, status TEXT) WITHOUT ROWID;
CREATE TABLE bands (band INT, status TEXT, users INT, day INT, PRIMARY KEY (band, status));
CREATE TABLE history (
    user_id TEXT, day INT, sequence INT, score INT, PRIMARY KEY (user_id, day)) WITHOUT ROWID;
CREATE TABLE warnings (
    warning_id TEXT, state TEXT, user_id TEXT, at REAL, kind TEXT, severity TEXT, message TEXT,
    score INT, PRIMARY KEY (warning_id, state));
CREATE INDEX warnings_by_time ON warnings (at);
CREATE TABLE erased (user_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER added AFTER INSERT ON latest BEGIN
    INSERT INTO bands VALUES (new.band, new.status, 1, new.day)
    ON CONFLICT DO UPDATE SET users = users + 1, day = max(day, new.day);
END;
CREATE TRIGGER removed AFTER DELETE ON latest BEGIN
    UPDATE bands SET users = users - 1 WHERE band = old.band AND status = old.status;
END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_NOT_ERASED = "WHERE NOT EXISTS (SELECT 1 FROM erased WHERE user_id = :user)"
_ADD_DAY = f"""INSERT INTO history SELECT :user, :day, :sequence, :score {_NOT_ERASED}
    ON CONFLICT DO UPDATE SET sequence = :sequence, score = :score WHERE :sequence >= sequence"""
_REPLACE_LATEST = (
    "DELETE FROM latest WHERE user_id = :user AND sequence <= :sequence",
    f"INSERT OR IGNORE INTO latest SELECT :user, :sequence, :day, :band, :status {_NOT_ERASED}",
    f"""DELETE FROM history WHERE user_id = :user
        AND day <= (SELECT day FROM latest WHERE user_id = :user) - {HISTORY_DAYS}""",
)
_ADD_WARNING = f"""INSERT OR IGNORE INTO warnings
    SELECT :warning_id, :state, :user, :at, :kind, :severity, :message, :score {_NOT_ERASED}"""
_TRIM_WARNINGS = f"""DELETE FROM warnings
    WHERE rowid IN (SELECT rowid FROM warnings ORDER BY at DESC LIMIT -1 OFFSET {KEPT_WARNINGS})"""
_NEWEST_WARNINGS = """SELECT raised.*, raised.at AS raised_at, cleared.at AS cleared_at
    FROM warnings raised LEFT JOIN warnings cleared
    ON cleared.warning_id = raised.warning_id AND cleared.state = 'cleared'
    WHERE raised.state = 'raised' ORDER BY raised.at DESC LIMIT ?"""


class Band(Shape):
    lowest_score: int
    users: dict[Status, int]


class FromFeed(Shape):
    feed: Feed
    """`catching_up` and `interrupted` mean that newer records are missing; `none`, all are."""


class Distribution(FromFeed):
    as_of: date | None
    """The day of the newest score."""
    bands: list[Band]
    """Each is 50 points wide. The last includes 1000."""


class RaisedWarning(Shape):
    warning_id: str
    user_id: str
    kind: str
    severity: Severity
    message: str
    score: int
    raised_at: datetime
    cleared_at: datetime | None


class Warnings(FromFeed):
    warnings: list[RaisedWarning]


class History(FromFeed):
    scores: list[tuple[date, int]]
    """The last score of each day on which there was one."""


class OutputIndex:
    """Threads may share it. With no path it is a temporary file, which SQLite deletes."""

    def __init__(self, calendar: Calendar, path: Path | None = None, read_only: bool = False):
        self.feed: Feed = "file" if path else "none"
        self._calendar, self._lock = calendar, Lock()
        try:
            if path and read_only:
                self._db = open_read_only(path)
            else:
                self._db = sqlite3.connect(path or "", check_same_thread=False)
                if not self._db.execute("SELECT 1 FROM sqlite_schema").fetchone():
                    self._db.executescript(_TABLES)
            self._db.execute("PRAGMA secure_delete = ON")
            if self._db.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
                raise DuecastError(f"{path} is not a file of published scores in format {FORMAT}")
        except sqlite3.Error as error:
            raise DuecastError(f"{path} cannot be opened: {error}") from None
        self._db.row_factory = sqlite3.Row

    def add(self, topic: str, records: Sequence[Mapping[str, Any]]) -> None:
        """Records as the engine publishes them, an erasure being one with `erased` set."""
        kept = [record for record in records if not record.get("erased")]
        with self._transaction() as db:
            for user in [(record["user_id"],) for record in records if record.get("erased")]:
                db.execute("INSERT OR IGNORE INTO erased VALUES (?)", user)
                for table in ("latest", "history", "warnings"):
                    db.execute(f"DELETE FROM {table} WHERE user_id = ?", user)
            if topic == SCORES:
                rows = sorted(map(self._score_row, kept), key=lambda row: row["sequence"])
                db.executemany(_ADD_DAY, rows)
                newest = {row["user"]: row for row in rows}
                for statement in _REPLACE_LATEST:
                    db.executemany(statement, newest.values())
            elif topic == WARNINGS and kept:
                db.executemany(
                    _ADD_WARNING,
                    ({**w, "user": w["user_id"], "at": w["as_of"].timestamp()} for w in kept),
                )
                db.execute(_TRIM_WARNINGS)

    def distribution(self) -> Distribution:
        rows = self._select("SELECT * FROM bands WHERE users > 0")
        bands = {low: Band(lowest_score=low, users={}) for low in range(0, 1000, BAND_POINTS)}
        for row in rows:
            bands[row["band"]].users[row["status"]] = row["users"]
        as_of = max((date_of(row["day"]) for row in rows), default=None)
        return Distribution(feed=self.feed, as_of=as_of, bands=list(bands.values()))

    def warnings(self, limit: int) -> Warnings:
        rows = self._select(_NEWEST_WARNINGS, limit)
        return Warnings(feed=self.feed, warnings=[RaisedWarning(**row) for row in rows])

    def history(self, user_id: str) -> History:
        rows = self._select("SELECT day, score FROM history WHERE user_id = ? ORDER BY 1", user_id)
        return History(feed=self.feed, scores=[(date_of(day), score) for day, score in rows])

    def close(self) -> None:
        self._db.close()

    def _score_row(self, update: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "user": update["user_id"],
            "sequence": update["sequence"],
            "day": self._calendar.day(update["as_of"]),
            "score": update["score"],
            "band": min(update["score"] // BAND_POINTS * BAND_POINTS, TOP_BAND),
            "status": update["status"],
        }

    def _select(self, query: str, *values: Any) -> list[Any]:
        with self._transaction() as db:
            return db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.OperationalError as error:
            raise UnavailableError(f"the file of published scores failed: {error}") from None
