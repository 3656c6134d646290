"""Decisions, and the holds of their approvals. One user's change together, or not at all."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Protocol

from cassandra.query import BatchStatement
from msgspec import Struct, msgpack

from duecast.core.decision import Ground, Inputs, Verdict
from duecast.errors import DuecastError, UnavailableError
from duecast.state.cassandra import CassandraStore

FORMAT = 1
FILE_SUFFIX = ".decisions.sqlite"  # beside an embedded store
RECENT_DECISIONS = 50
_BOOK = ""  # in place of a request's id, which is never empty


class Decision(Struct):
    """As stored, and as published on `credit-decisions`."""

    id: str
    request_id: str
    user_id: str
    amount: Decimal
    currency: str
    terms_days: int
    decision: Verdict
    available_amount: Decimal
    reasons: list[Ground]
    score: int
    p_delinquent: float
    predicted_delay: dict[str, float]
    expected_loss: Decimal
    policy_version: str
    model_version: str
    as_of: date
    decided_at: datetime
    hold_expires_at: datetime | None
    inputs: Inputs
    policy: str  # as JSON, without the rules of other users
    released_at: datetime | None = None
    format: int = FORMAT


class Hold(Struct, array_like=True):
    amount: Decimal
    currency: str
    expires_at: datetime


class HoldBook(Struct):
    """One user's. A hold stays here until someone sees that it has ended."""

    holds: dict[str, Hold] = {}  # by request
    recent: list[str] = []  # requests, the newest last
    format: int = FORMAT

    def note(self, decision: Decision) -> None:
        self.recent = [*self.recent, decision.request_id][-RECENT_DECISIONS:]
        if decision.hold_expires_at and not decision.released_at:
            hold = Hold(decision.amount, decision.currency, decision.hold_expires_at)
            self.holds[decision.request_id] = hold


class UserDecisions(NamedTuple):
    version: int | None  # of the book as it was read
    book: HoldBook
    decisions: dict[str, Decision]  # only those that were asked for, or are to be written


class DecisionStore(Protocol):
    def read(self, wanted: Mapping[str, Collection[str]]) -> dict[str, UserDecisions]:
        """For each user, with the decisions on those requests."""

    def write(self, changed: Mapping[str, UserDecisions]) -> set[str]:
        """Returns the users whose book has changed since it was read: none of theirs is written."""

    def everything(self, user_id: str) -> list[Decision]: ...


class CassandraDecisions:
    def __init__(self, store: CassandraStore) -> None:
        self._store = store

    def read(self, wanted: Mapping[str, Collection[str]]) -> dict[str, UserDecisions]:
        select = self._store.prepared(f"{_SELECT} AND request_id IN ?")
        asked = ((select, (user_id, [_BOOK, *ids])) for user_id, ids in wanted.items())
        return _by_user(wanted, self._store.run(asked))

    def write(self, changed: Mapping[str, UserDecisions]) -> set[str]:
        swap = self._store.prepared(
            "UPDATE decisions SET version = ?, record = ? WHERE user_id = ? AND request_id = ? "
            "IF version = ?"
        )
        batches = []
        for user_id, (version, book, decisions) in changed.items():
            batches.append(batch := BatchStatement())
            batch.add(swap, ((version or 0) + 1, msgpack.encode(book), user_id, _BOOK, version))
            for key, decision in decisions.items():
                batch.add(self._store.prepared(_INSERT), (user_id, key, msgpack.encode(decision)))
        results = self._store.run((batch, None) for batch in batches)
        return {user_id for user_id, row in zip(changed, results, strict=True) if not row[0]}

    def everything(self, user_id: str) -> list[Decision]:
        return _in_order(user_id, self._store.query(_SELECT, user_id))


_SELECT = "SELECT user_id, request_id, version, record FROM decisions WHERE user_id = ?"
_INSERT = "INSERT INTO decisions (user_id, request_id, record) VALUES (?, ?, ?)"


class SqliteDecisions:
    """Processes may share the file. The first decision makes it."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, Lock()
        self._db: sqlite3.Connection | None = None

    def read(self, wanted: Mapping[str, Collection[str]]) -> dict[str, UserDecisions]:
        keys = [(user_id, key) for user_id, ids in wanted.items() for key in (_BOOK, *ids)]
        return _by_user(wanted, self._select(f"{_SELECT} AND request_id = ?", keys))

    def write(self, changed: Mapping[str, UserDecisions]) -> set[str]:
        replace, overtaken = "INSERT OR REPLACE INTO decisions VALUES (?, ?, ?, ?)", set()
        with self._transaction("IMMEDIATE") as db:
            for user_id, (version, book, decisions) in changed.items():
                stored = db.execute(f"{_SELECT} AND request_id = ?", (user_id, _BOOK)).fetchone()
                if (stored and stored[2]) != version:
                    overtaken.add(user_id)
                    continue
                for key, record in {_BOOK: book, **decisions}.items():
                    db.execute(replace, (user_id, key, (version or 0) + 1, msgpack.encode(record)))
        return overtaken

    def everything(self, user_id: str) -> list[Decision]:
        return _in_order(user_id, self._select(_SELECT, [(user_id,)]))

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _select(self, query: str, keys: list[Any]) -> list[Any]:
        if not (self._db or self._path.exists()):
            return []
        with self._transaction("DEFERRED") as db:
            return [row for key in keys for row in db.execute(query, key)]

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._db is None:
                    db = sqlite3.connect(self._path, timeout=10, check_same_thread=False)
                    db.execute(
                        "CREATE TABLE IF NOT EXISTS decisions (user_id TEXT, request_id TEXT, "
                        "version INT, record BLOB, PRIMARY KEY (user_id, request_id))"
                    )
                    self._db = db
                with self._db:
                    self._db.execute(f"BEGIN {mode}")
                    yield self._db
        except sqlite3.Error as error:
            raise UnavailableError(f"{self._path} cannot be used ({error})") from None


def _by_user(user_ids: Collection[str], rows: list[Any]) -> dict[str, UserDecisions]:
    found = {user_id: UserDecisions(None, HoldBook(), {}) for user_id in user_ids}
    for user_id, key, version, packed in rows:
        record: Any = msgpack.decode(packed, type=HoldBook if key == _BOOK else Decision)
        if record.format > FORMAT:
            raise DuecastError(f"a decision is stored in format {record.format}: upgrade duecast")
        if key == _BOOK:
            found[user_id] = found[user_id]._replace(version=version, book=record)
        else:
            found[user_id].decisions[key] = record
    return found


def _in_order(user_id: str, rows: list[Any]) -> list[Decision]:
    decisions = _by_user([user_id], rows)[user_id].decisions.values()
    return sorted(decisions, key=lambda decision: decision.decided_at)
