"""The production store.

Each claim of a partition takes a higher epoch, which fills the high bits of every write's
timestamp. Cassandra keeps the highest, so a stalled former owner cannot replace newer state.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import batched, count, islice
from typing import Any
from uuid import uuid4

from cassandra.cluster import NoHostAvailable
from cassandra.concurrent import execute_concurrent
from cassandra.connection import ConnectionBusy
from cassandra.query import BatchStatement, BatchType
from confluent_kafka import murmur2
from msgspec import msgpack

from duecast.config import Settings
from duecast.errors import DuecastError, UnavailableError
from duecast.state import overflow
from duecast.state.cassandra_schema import (
    cassandra_outages,
    create_missing,
    make_cluster,
    qualified,
)
from duecast.state.store import Changes, Claim, Progress

EPOCH_SHIFT = 36
FOREVER = 2**63 - 1  # a timestamp that no later write can beat
CONCURRENT_REQUESTS, GENTLE_REQUESTS = 64, 4
GENTLE_SECONDS = 0.25
GENTLE_REST_PER_WORK = 2
BATCH_BYTES = 512 * 1024
BEAT_SECONDS = 8
ROWS_PER_READ = 100
USERS_PER_ALARM_ROW = 2000

Request = tuple[Any, Sequence[Any] | None]

_SAVE_ACCOUNT = "INSERT INTO accounts (shard, user_id, state) VALUES (?, ?, ?) USING TIMESTAMP ?"
_SAVE_CHUNK = "INSERT INTO chunks (user_id, chunk_id, events) VALUES (?, ?, ?) USING TIMESTAMP ?"
_SAVE_ALARM = "INSERT INTO alarms (part, day, id, user_ids) VALUES (?, ?, ?, ?) USING TIMESTAMP ?"
_SAVE_ALARM_DAY = "INSERT INTO alarm_days (part, day) VALUES (?, ?) USING TIMESTAMP ?"
_SAVE_CLOCK = "INSERT INTO clocks (part, day) VALUES (?, ?) USING TIMESTAMP ?"
_SAVE_PROGRESS = "INSERT INTO progress (part, state) VALUES (?, ?) USING TIMESTAMP ?"
_DROP_ALARMS = "DELETE FROM alarms USING TIMESTAMP ? WHERE part = ? AND day = ?"
_DROP_ALARM_DAY = "DELETE FROM alarm_days USING TIMESTAMP ? WHERE part = ? AND day = ?"


class CassandraStore:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._saves = settings, count(1)
        self.prepared = cache(self._prepare)
        self._gentle_until = 0.0
        with cassandra_outages(settings):
            self._cluster = make_cluster(settings)
            try:
                self._session = self._cluster.connect()
                self._shard_count = self._open_keyspace()
            except BaseException:
                self._cluster.shutdown()
                raise

    def close(self) -> None:
        self._cluster.shutdown()

    def go_gently(self) -> None:
        """Pace saves, to leave the processor to whoever is scoring.

        It lapses in a moment, so a caller that stops to wait for the save does not wait long.
        """
        self._gentle_until = time.monotonic() + GENTLE_SECONDS

    def claim(self, partitions: Collection[int], above_epoch: int = 0) -> list[Claim]:
        claims = []
        for partition in partitions:
            epoch = self.epochs([partition]).get(partition)
            raised = max(epoch or 0, above_epoch) + 1
            update = "UPDATE owners SET epoch = ? WHERE part = ? IF epoch = ?"
            if not self.query(update, raised, partition, epoch)[0][0]:
                raise UnavailableError(f"another worker is claiming partition {partition}")
            days = self.query("SELECT day FROM clocks WHERE part = ?", partition)
            saved = self.query("SELECT state FROM progress WHERE part = ?", partition)
            progress = msgpack.decode(saved[0][0], type=Progress) if saved else Progress()
            claims.append(Claim(partition, raised, days[0][0] if days else 0, progress))
        return claims

    def epochs(self, partitions: Iterable[int]) -> dict[int, int]:
        return dict(self.query("SELECT part, epoch FROM owners WHERE part IN ?", list(partitions)))

    def check_claims(self, claims: Collection[Claim]) -> None:
        epochs = self.epochs(claim.partition for claim in claims) if claims else {}
        for claim in claims:
            if epochs.get(claim.partition) != claim.epoch:
                raise UnavailableError(f"partition {claim.partition} has another owner")

    def progress(self) -> dict[int, Progress]:
        rows = self._of_all_partitions("SELECT part, state FROM progress")
        return {partition: msgpack.decode(state, type=Progress) for partition, state in rows}

    def saved_offsets(self) -> dict[tuple[str, int], int]:
        """By topic and partition."""
        saved = self.progress().items()
        return {(name, p): offset for p, each in saved for name, offset in each.offsets.items()}

    def note_attended(self, partitions: Iterable[int]) -> None:
        """It lapses unless it is said again."""
        insert = (
            f"INSERT INTO heartbeats (part, attended) VALUES (?, true) USING TTL {BEAT_SECONDS}"
        )
        self.run((self.prepared(insert), (partition,)) for partition in partitions)

    def attended_partitions(self) -> set[int]:
        return {
            partition for (partition,) in self._of_all_partitions("SELECT part FROM heartbeats")
        }

    def load(self, user_ids: Collection[str]) -> dict[str, bytes]:
        by_shard = defaultdict(list)
        for user_id in user_ids:
            by_shard[self.shard(user_id)].append(user_id)
        select = self.prepared(
            "SELECT user_id, state FROM accounts WHERE shard = ? AND user_id IN ?"
        )
        rows = self.run(
            (select, (shard, users[start : start + ROWS_PER_READ]))
            for shard, users in by_shard.items()
            for start in range(0, len(users), ROWS_PER_READ)
        )
        return {user_id: self._whole(user_id, cell) for user_id, cell in rows}

    def shard(self, user_id: str) -> int:
        return murmur2(user_id.encode(), self._shard_count)

    def load_chunks(self, user_id: str, chunk_ids: Collection[bytes]) -> dict[bytes, bytes]:
        select = self.prepared(
            "SELECT chunk_id, events FROM chunks WHERE user_id = ? AND chunk_id IN ?"
        )
        parts = batched(chunk_ids, ROWS_PER_READ, strict=False)
        rows = self.run((select, (user_id, list(some))) for some in parts)
        return {chunk_id: self._whole(user_id, cell) for chunk_id, cell in rows}

    def alarm_days(self, partition: int) -> set[int]:
        return {
            day for (day,) in self.query("SELECT day FROM alarm_days WHERE part = ?", partition)
        }

    def alarms(self, partition: int, day: int) -> set[str]:
        rows = self.query("SELECT user_ids FROM alarms WHERE part = ? AND day = ?", partition, day)
        return {user_id for (user_ids,) in rows for user_id in msgpack.decode(user_ids)}

    def save(self, changes: Sequence[Changes]) -> None:
        if not changes:
            return
        serial = next(self._saves)
        stamped = [(each, each.claim.epoch << EPOCH_SHIFT | serial) for each in changes]
        large = [(*found, stamp) for each, stamp in stamped for found in _too_large(each)]
        for user_id, name, value, stamp in large:
            for place, piece in enumerate(overflow.split(value)):
                self.query(overflow.SAVE_PIECE, user_id, name, stamp, place, piece, stamp)
        self._write(request for pair in stamped for request in self._what_accounts_need(*pair))
        self._write(request for pair in stamped for request in self._accounts(*pair))
        self.run(
            (self.prepared(_SAVE_CLOCK), (each.claim.partition, each.day, stamp))
            for each, stamp in stamped
            if each.day is not None
        )
        # Checked after writing: either we see the new owner here, or it sees all that we wrote.
        self.check_claims([each.claim for each in changes])
        self.run(request for pair in stamped for request in self._what_is_done(*pair))
        for user_id, name, _, stamp in large:
            self.query(overflow.DROP_OLDER, stamp, user_id, name, stamp)

    def seed(self, accounts: Iterable[tuple[str, bytes]]) -> None:
        """Any save, earlier or later, takes the place of these."""
        for some in batched(accounts, 100 * ROWS_PER_READ, strict=False):
            self._write(self._accounts(Changes(Claim(0, 0, 0), None, dict(some)), stamp=1))

    def erase(self, user_id: str, marker: bytes) -> None:
        self.query(_SAVE_ACCOUNT, self.shard(user_id), user_id, marker, FOREVER)
        for table in ("chunks", "pieces", "decisions"):
            self.query(f"DELETE FROM {table} USING TIMESTAMP ? WHERE user_id = ?", FOREVER, user_id)

    def scan(self) -> Iterator[tuple[str, bytes]]:
        statement = self.prepared("SELECT user_id, state FROM accounts").bind(())
        statement.fetch_size = 500
        with cassandra_outages(self._settings):
            for user_id, cell in self._session.execute(statement):
                yield user_id, self.load([user_id])[user_id] if overflow.pieces_of(cell) else cell

    def has_accounts(self) -> bool:
        shards = batched(range(self._shard_count), ROWS_PER_READ, strict=False)
        select = "SELECT user_id FROM accounts WHERE shard IN ? LIMIT 1"
        return any(self.query(select, list(some)) for some in shards)

    def has_lost_accounts(self) -> bool:
        """There are none, although there were some to look at."""
        return not self.has_accounts() and bool(
            self._of_all_partitions("SELECT day FROM alarm_days")
        )

    def now_us(self) -> int:
        """By a node's clock."""
        return int(self.query("SELECT toUnixTimestamp(now()) FROM system.local")[0][0]) * 1000

    def fact(self, name: str) -> str | None:
        rows = self.query("SELECT value FROM facts WHERE name = ?", name)
        return rows[0][0] if rows else None

    def set_fact(self, name: str, value: str) -> None:
        self.query("INSERT INTO facts (name, value) VALUES (?, ?)", name, value)

    def set_fact_once(self, name: str, value: str) -> str:
        """Returns the first value that anyone gave it."""
        insert = "INSERT INTO facts (name, value) VALUES (?, ?) IF NOT EXISTS"
        applied, *row = self.query(insert, name, value)[0]
        return value if applied else str(row[-1])

    def clock_days(self) -> dict[int, int]:
        """By partition."""
        return dict(self._of_all_partitions("SELECT part, day FROM clocks"))

    def slowest_day(self) -> int:
        """Of the partitions' clocks, or 0."""
        return min(self.clock_days().values(), default=0)

    def check_zone(self) -> None:
        """For readers, who store no fact."""
        if (zone := self.fact("zone")) not in (None, self._settings.zone.key):
            raise DuecastError(f"accounts are stored for zone {zone}: set DUECAST_ZONE to it")

    def check_layout(self, partition_count: int) -> None:
        """Stored days and alarms mean nothing in another zone or partitioning."""
        for name, value, remedy in (
            ("zone", self._settings.zone.key, "set DUECAST_ZONE back, or use a new keyspace"),
            ("partitions", str(partition_count), f"run `duecast repartition {partition_count}`"),
        ):
            stored = self.fact(name)
            if stored is None:
                self.set_fact(name, value)
            elif stored != value:
                raise DuecastError(
                    f"accounts are stored for {name} {stored}, not {value}: {remedy}"
                )

    def query(self, statement: str, *values: Any) -> list[Any]:
        return self.run([(self.prepared(statement), values)])

    def _of_all_partitions(self, select: str) -> list[Any]:
        """By key, once their number is known: a scan waits for a replica that has just died."""
        if (known := self.fact("partitions") or "").isdigit():
            return self.query(f"{select} WHERE part IN ?", list(range(int(known))))
        return self.query(select)

    def _open_keyspace(self) -> int:
        """A table that another process is creating is named a moment before it can be read."""
        deadline = time.monotonic() + self._settings.timeout_seconds
        while True:
            try:
                with cassandra_outages(self._settings):
                    create_missing(self._session, self._settings)
                    return self._agree_on_shards()  # which reads the table that is created last
            except UnavailableError as error:
                if "Unknown CF" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    def _agree_on_shards(self) -> int:
        """Whoever first opens a keyspace fixes the number for good."""
        wanted = self._settings.cassandra_shards
        stored = self.fact("shards") or self.set_fact_once("shards", str(wanted))
        if int(stored) != wanted and "cassandra_shards" in self._settings.model_fields_set:
            raise DuecastError(
                f"accounts are stored in {stored} shards, not {wanted}: "
                "unset DUECAST_CASSANDRA_SHARDS, or use a new keyspace"
            )
        return int(stored)

    def _what_accounts_need(self, changes: Changes, stamp: int) -> Iterator[Request]:
        partition = changes.claim.partition
        for (user_id, chunk_id), events in changes.chunks.items():
            cell = overflow.cell_for(events, chunk_id, stamp)
            yield self.prepared(_SAVE_CHUNK), (user_id, chunk_id, cell, stamp)
        if changes.alarms:
            yield self._batch(_SAVE_ALARM_DAY, [(partition, day, stamp) for day in changes.alarms])
        for day, user_ids in changes.alarms.items():
            users = list(user_ids)
            for start in range(0, len(users), USERS_PER_ALARM_ROW):
                some = msgpack.encode(users[start : start + USERS_PER_ALARM_ROW])
                yield self.prepared(_SAVE_ALARM), (partition, day, uuid4(), some, stamp)

    def _what_is_done(self, changes: Changes, stamp: int) -> Iterator[Request]:
        partition = changes.claim.partition
        if changes.progress:
            yield (
                self.prepared(_SAVE_PROGRESS),
                (partition, msgpack.encode(changes.progress), stamp),
            )
        for day in changes.rung:
            for statement in (_DROP_ALARMS, _DROP_ALARM_DAY):
                yield self.prepared(statement), (stamp, partition, day)

    def _whole(self, user_id: str, cell: bytes) -> bytes:
        if (pieces := overflow.pieces_of(cell)) is None:
            return cell
        load, key = self.prepared(overflow.LOAD_PIECE), (user_id, pieces.name, pieces.stamp)
        rows = self.run((load, (*key, place)) for place in range(pieces.count))
        if len(rows) < pieces.count:
            raise UnavailableError(f"the account of user {user_id!r} changed while it was read")
        return b"".join(piece for (piece,) in rows)

    def _accounts(self, changes: Changes, stamp: int) -> Iterator[Request]:
        by_shard = defaultdict(list)
        for user_id, state in changes.accounts.items():
            shard = self.shard(user_id)
            by_shard[shard].append((shard, user_id, overflow.cell_for(state, b"", stamp), stamp))
        for rows in by_shard.values():
            start = size = 0
            for index, row in enumerate(rows):
                size += len(row[2])
                if size > BATCH_BYTES and index > start:
                    yield self._batch(_SAVE_ACCOUNT, rows[start:index])
                    start, size = index, len(row[2])
            yield self._batch(_SAVE_ACCOUNT, rows[start:])

    def _batch(self, statement: str, rows: Sequence[Sequence[Any]]) -> Request:
        """Rows of one Cassandra partition, which the server takes as a single write."""
        prepared = self.prepared(statement)
        if len(rows) == 1:
            return prepared, rows[0]
        batch = BatchStatement(BatchType.UNLOGGED)
        batch.is_idempotent = True
        for row in rows:
            batch.add(prepared, row)
        return batch, None

    def _write(self, requests: Iterator[Request]) -> None:
        while True:
            started = time.monotonic()
            gentle = started < self._gentle_until
            at_once = GENTLE_REQUESTS if gentle else 8 * CONCURRENT_REQUESTS
            if not (some := list(islice(requests, at_once))):
                return
            self.run(some)
            if gentle:
                time.sleep(min((time.monotonic() - started) * GENTLE_REST_PER_WORK, GENTLE_SECONDS))

    def run(self, requests: Iterable[Request]) -> list[Any]:
        # Built here: the driver would run a lazy iterator, and so `prepare`, on its own loop.
        ready, deadline = list(requests), time.monotonic() + self._settings.timeout_seconds
        concurrency = CONCURRENT_REQUESTS
        with cassandra_outages(self._settings):
            while True:
                try:
                    results = execute_concurrent(self._session, ready, concurrency)
                    return [row for _, rows in results for row in rows]
                except NoHostAvailable as error:
                    # The driver refuses a request, unsent, while large ones fill the socket.
                    full = any(isinstance(each, ConnectionBusy) for each in error.errors.values())
                    if not full or time.monotonic() > deadline:
                        raise
                concurrency = max(concurrency // 4, 1)
                time.sleep(0.01)

    def _prepare(self, statement: str) -> Any:
        with cassandra_outages(self._settings):
            prepared = self._session.prepare(qualified(statement, self._settings))
        prepared.is_idempotent = " IF " not in statement
        return prepared


def _too_large(changes: Changes) -> Iterator[tuple[str, bytes, bytes]]:
    """Each value's user, its name among their pieces, and the value."""
    for user_id, state in changes.accounts.items():
        if len(state) > overflow.LARGEST_CELL_BYTES:
            yield user_id, b"", state
    for (user_id, chunk_id), events in changes.chunks.items():
        if len(events) > overflow.LARGEST_CELL_BYTES:
            yield user_id, chunk_id, events
