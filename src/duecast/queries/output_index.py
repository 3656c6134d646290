"""What the stream has published, kept in SQLite for the console. Repeats change nothing."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from threading import Lock
from typing import Any

from duecast.core.aging import Status
from duecast.core.arrears import DELINQUENT_AFTER_DAYS
from duecast.core.buckets import BUCKETS, bucket_of
from duecast.core.calendar import Calendar, date_of
from duecast.errors import DuecastError, UnavailableError
from duecast.queries.book_answers import (
    Band,
    Bucket,
    CurrencyBook,
    Debtor,
    Distribution,
    Feed,
    History,
    ListedUser,
    Portfolio,
    RaisedWarning,
    Users,
    Warnings,
    Worklist,
    WorklistOrder,
)
from duecast.queries.index_tables import FORMAT, format_of, migrate
from duecast.schemas import SCORES, WARNINGS
from duecast.state.readers import open_read_only

FILE_NAME = "published.sqlite"
BAND_POINTS, TOP_BAND = 50, 950
HISTORY_DAYS, KEPT_WARNINGS = 730, 20_000

_NOT_ERASED = "WHERE NOT EXISTS (SELECT 1 FROM erased WHERE user_id = :user)"
_ADD_DAY = f"""INSERT INTO history SELECT :user, :day, :sequence, :score {_NOT_ERASED}
    ON CONFLICT DO UPDATE SET sequence = :sequence, score = :score WHERE :sequence >= sequence"""
_REPLACE_LATEST = (
    "DELETE FROM latest WHERE user_id = :user AND sequence <= :sequence",
    f"""INSERT OR IGNORE INTO latest
        SELECT :user, :sequence, :day, :band, :status, :score, :folded_id {_NOT_ERASED}""",
    f"""DELETE FROM history WHERE user_id = :user
        AND day <= (SELECT day FROM latest WHERE user_id = :user) - {HISTORY_DAYS}""",
)
_ADD_DEBTOR = """INSERT OR IGNORE INTO debtors SELECT :user, :currency, :open_amount, :at_risk,
    :days_past_due, :score, :status, :incomplete, :folded_id, :bucket
    FROM latest WHERE user_id = :user AND sequence = :sequence"""
_ADD_WARNING = f"""INSERT OR IGNORE INTO warnings
    SELECT :warning_id, :state, :user, :at, :kind, :severity, :message, :score {_NOT_ERASED}"""
_TRIM_WARNINGS = f"""DELETE FROM warnings
    WHERE rowid IN (SELECT rowid FROM warnings ORDER BY at DESC LIMIT -1 OFFSET {KEPT_WARNINGS})"""
_WARNINGS = """FROM warnings raised LEFT JOIN warnings cleared
    ON cleared.warning_id = raised.warning_id AND cleared.state = 'cleared'
    WHERE raised.state = 'raised' AND (?1 = '' OR instr(casefold(raised.user_id), ?1))
    AND raised.kind = coalesce(?2, raised.kind) AND raised.severity = coalesce(?3, raised.severity)
    AND (?4 IS NULL OR (?4 = 'cleared') = (cleared.at IS NOT NULL))"""
_DEBTORS = """FROM debtors
    WHERE currency = ?1 AND instr(folded_id, ?2) AND status = coalesce(?3, status)"""
_DEBTOR_COLUMNS = """user_id, currency, format('%.2f', open_amount) AS open_amount,
    format('%.2f', at_risk) AS at_risk, days_past_due, score, status, incomplete"""
_BY_BUCKET = """SELECT currency, bucket, count(*) AS users, total(open_amount) AS open_amount,
    total(at_risk) AS at_risk FROM debtors GROUP BY 1, 2 ORDER BY 1, 2"""
_LARGEST_TEN = """SELECT total(open_amount)
    FROM (SELECT open_amount FROM debtors WHERE currency = ? ORDER BY 1 DESC LIMIT 10)"""


class OutputIndex:
    """Threads may share it. With no path it is a temporary file, which SQLite deletes."""

    def __init__(self, calendar: Calendar, path: Path | None = None, read_only: bool = False):
        self.feed: Feed = "file" if path else "none"
        self._calendar, self._lock = calendar, Lock()
        try:
            is_given = path and read_only
            db = open_read_only(path) if path and is_given else _writable(path)
            if not bool(is_given) <= (stored := format_of(db)) <= FORMAT:
                raise DuecastError(
                    f"{path} is not a file of published scores up to format {FORMAT}"
                )
            self._db = db
            if is_given and stored < FORMAT:
                db.backup(copy := _writable(None))
                db.close()
                self._db = copy
            migrate(self._db)
            self._db.execute("PRAGMA secure_delete = ON")
            self._db.create_function("casefold", 1, str.casefold, deterministic=True)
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
                db.executemany(_ADD_DEBTOR, (d for row in newest.values() for d in _debts(row)))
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

    def portfolio(self) -> Portfolio:
        books = []
        for currency, rows in groupby(self._select(_BY_BUCKET), itemgetter("currency")):
            found = {row["bucket"]: tuple(row)[2:] for row in rows}
            [[largest]] = self._select(_LARGEST_TEN, currency)
            sums = [found.get(number, (0, 0, 0)) for number in range(len(BUCKETS))]
            whole = [sum(column) for column in zip(*sums, strict=True)]
            buckets = [
                Bucket(days_past_due=name, **_sums(*each))
                for name, each in zip(BUCKETS, sums, strict=True)
            ]
            books.append(
                CurrencyBook(
                    currency=currency,
                    **_sums(*whole),
                    largest_ten_share=largest / whole[1],
                    buckets=buckets,
                )
            )
        return Portfolio(feed=self.feed, currencies=sorted(books, key=lambda book: -book.users))

    def worklist(
        self,
        currency: str,
        search: str,
        status: Status | None,
        order: WorklistOrder,
        reverse: bool,
        offset: int,
        limit: int,
    ) -> Worklist:
        [[total]] = self._select(f"SELECT count(*) {_DEBTORS}", currency, search.casefold(), status)
        rows = self.debtors(currency, search, status, order, reverse, offset, limit)
        return Worklist(feed=self.feed, total=total, debtors=[Debtor(**row) for row in rows])

    def debtors(
        self,
        currency: str,
        search: str,
        status: Status | None,
        order: WorklistOrder,
        reverse: bool,
        offset: int = 0,
        limit: int = -1,
    ) -> list[Any]:
        """Rows of `Debtor`'s fields."""
        assert order in Debtor.model_fields
        way = "ASC" if (order in ("score", "user_id")) != reverse else "DESC"
        query = f"SELECT {_DEBTOR_COLUMNS} {_DEBTORS} ORDER BY debtors.{order} {way}, user_id"
        filters = currency, search.casefold(), status
        return self._select(f"{query} LIMIT ?4 OFFSET ?5", *filters, limit, offset)

    def users(self, search: str, offset: int, limit: int) -> Users:
        """An exact match comes first."""
        matching, folded = "FROM latest WHERE instr(folded_id, ?1)", search.casefold()
        [[total]] = self._select(f"SELECT count(*) {matching}", folded)
        query = f"SELECT * {matching} ORDER BY folded_id != ?1, user_id LIMIT ?2 OFFSET ?3"
        rows = self._select(query, folded, limit, offset)
        return Users(feed=self.feed, total=total, users=[ListedUser(**row) for row in rows])

    def user_ids(self) -> list[str]:
        return [user_id for (user_id,) in self._select("SELECT user_id FROM latest")]

    def warnings(
        self,
        limit: int,
        offset: int = 0,
        search: str = "",
        kind: str | None = None,
        severity: str | None = None,
        state: str | None = None,
    ) -> Warnings:
        filters = search.casefold(), kind, severity, state
        [[total]] = self._select(f"SELECT count(*) {_WARNINGS}", *filters)
        rows = self._select(
            f"SELECT raised.*, raised.at AS raised_at, cleared.at AS cleared_at {_WARNINGS} "
            "ORDER BY raised.at DESC, raised.rowid DESC LIMIT ?5 OFFSET ?6",
            *(*filters, limit, offset),
        )
        return Warnings(
            feed=self.feed, total=total, warnings=[RaisedWarning(**row) for row in rows]
        )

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
            "folded_id": update["user_id"].casefold(),
            "update": update,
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


def _writable(path: Path | None) -> sqlite3.Connection:
    return sqlite3.connect(path or "", check_same_thread=False)


def _debts(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    update = row["update"]
    days, chance = update["days_past_due"], update.get("p_delinquent")
    if chance is None:  # from 0.1.0
        chance = days > DELINQUENT_AFTER_DAYS
    facts = {
        "days_past_due": days,
        "bucket": bucket_of(days),
        "incomplete": update.get("incomplete", False),
    }
    amounts = {update["currency"]: update["open_amount"], **update["other_open_amounts"]}
    for currency, amount in amounts.items():
        if owed := float(amount):
            yield (
                row | facts | {"currency": currency, "open_amount": owed, "at_risk": owed * chance}
            )


def _sums(users: int, open_amount: float, at_risk: float) -> dict[str, Any]:
    return {
        "users": users,
        "open_amount": Decimal(f"{open_amount:.2f}"),
        "at_risk": Decimal(f"{at_risk:.2f}"),
    }
