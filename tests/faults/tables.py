"""Cassandra's tables in memory, under the real `CassandraStore`: the highest timestamp wins."""

import re
from collections import defaultdict
from functools import cache, partial
from types import SimpleNamespace

from duecast.state import cassandra
from duecast.state.cassandra_schema import TABLES

_TABLE = r'(?:"\w+"\.)?(?P<table>\w+)'
_STATEMENTS = {
    "insert": rf"INSERT INTO {_TABLE} \((?P<columns>.+)\) VALUES \(.+\) USING TIMESTAMP \?",
    "delete": rf"DELETE FROM {_TABLE} USING TIMESTAMP \? WHERE (?P<where>.+)",
    "select": rf"SELECT (?P<columns>.+) FROM {_TABLE}(?: WHERE (?P<where>.+))?",
    "swap": rf"UPDATE {_TABLE} SET (?P<columns>\w+) = \? WHERE (?P<where>\w+) = \? IF \w+ = \?",
}


@cache
def _parse(text):
    for verb, pattern in _STATEMENTS.items():
        if match := re.fullmatch(pattern, text):
            parts = match.groupdict()
            definition = TABLES[parts["table"]]
            keys = definition.partition("PRIMARY KEY")[2] or ""
            keys = re.findall(r"\w+", keys) if keys.startswith(" (") else definition.split()[:1]
            return SimpleNamespace(
                verb=verb,
                table=parts["table"],
                keys=keys,
                columns=parts.get("columns", "").split(", "),
                where=[
                    each.split()[0] for each in (parts.get("where") or "").split(" AND ") if each
                ],
            )
    raise NotImplementedError(text)


class Tables:
    def __init__(self):
        self._rows = defaultdict(dict)  # table, then key: timestamp and row
        self._tombstones = defaultdict(int)  # by table and key prefix

    def run(self, statement, values):
        if isinstance(statement, _Batch):
            return [row for each in statement for row in self.run(*each)]
        return getattr(self, f"_{statement.verb}")(statement, *values) or []

    def _insert(self, statement, *values):
        row, stamp = dict(zip(statement.columns, values[:-1], strict=True)), values[-1]
        key, rows = tuple(row[name] for name in statement.keys), self._rows[statement.table]
        deleted = max(self._tombstones[statement.table, key[:size]] for size in (1, 2))
        if stamp > deleted and stamp >= rows.get(key, (0,))[0]:
            rows[key] = stamp, row

    def _delete(self, statement, stamp, *prefix):
        at, rows = (statement.table, prefix), self._rows[statement.table]
        self._tombstones[at] = max(self._tombstones[at], stamp)
        for key in [k for k, row in rows.items() if k[: len(prefix)] == prefix and row[0] <= stamp]:
            del rows[key]

    def _select(self, statement, *values):
        rows = [row for _, row in self._rows[statement.table].values()]
        for name, value in zip(statement.where, values, strict=True):
            wanted = value if isinstance(value, list) else [value]
            rows = [row for row in rows if row[name] in wanted]
        return [tuple(row[name] for name in statement.columns) for row in rows]

    def _swap(self, statement, new, key, expected):
        [column], rows = statement.columns, self._rows[statement.table]
        applied = rows.get((key,), (0, {}))[1].get(column) == expected
        if applied:
            rows[key,] = 0, {statement.keys[0]: key, column: new}
        return [(applied,)]


class _Batch(list):
    def __init__(self, _kind):
        super().__init__()

    def add(self, statement, values):
        self.append((statement, values))


class _Session:
    """Stands in for the driver's cluster and session."""

    prepare = staticmethod(_parse)

    def __init__(self, tables, carry):
        self._tables, self._carry = tables, carry

    def connect(self):
        return self

    def execute(self, statement, values):
        return self.execute_together([(statement, values)])[0][1]

    def execute_together(self, requests, *_):
        calls = [partial(self._tables.run, *request) for request in requests]
        return [(True, rows) for rows in self._carry(calls)] if calls else []


def run_all(requests):
    return [request() for request in requests]


def connect(tables, settings, patch, carry=run_all, now_us=None):
    """`carry` takes requests that are in flight together, and runs, loses or delays each."""
    patch(cassandra, "make_cluster", lambda _: _Session(tables, carry))
    patch(cassandra, "create_missing", lambda *_: None)
    patch(cassandra, "execute_concurrent", _Session.execute_together)
    patch(cassandra, "BatchStatement", _Batch)
    patch(cassandra.CassandraStore, "_agree_on_shards", lambda _: settings.cassandra_shards)
    patch(cassandra.CassandraStore, "now_us", lambda _: now_us())
    return cassandra.CassandraStore(settings)
