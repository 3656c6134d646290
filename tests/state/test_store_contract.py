"""What `engine.ports.Store` promises, held against both stores."""

import os
from contextlib import closing
from itertools import count

import pytest

from duecast.errors import DuecastError, UnavailableError
from duecast.state.cassandra import CassandraStore
from duecast.state.sqlite import SqliteStore
from duecast.state.store import Changes, Pace, Progress
from tests.support.servers import Deployment

_partitions = count()


@pytest.fixture(
    scope="module", params=["sqlite", pytest.param("cassandra", marks=pytest.mark.servers)]
)
def store(request):
    if request.param == "sqlite":
        made = SqliteStore()
    else:
        made = CassandraStore(Deployment(request.getfixturevalue("servers").ports).settings)
    with closing(made):
        yield made


@pytest.fixture
def claim(store):
    return store.claim([next(_partitions)])[0]


def test_a_large_account_and_chunk_can_be_replaced_and_erased(store, claim):
    for size in (17, 5):
        value = os.urandom(size << 20)
        store.save([Changes(claim, None, {"huge": value}, {("huge", b"id"): value[1:]})])
        assert store.load(["huge"]) == {"huge": value}
        assert store.load_chunks("huge", [b"id"]) == {b"id": value[1:]}
    store.erase("huge", b"gone")
    assert (store.load(["huge"]), store.load_chunks("huge", [b"id"])) == ({"huge": b"gone"}, {})


def test_the_next_owner_learns_how_far_the_input_was_read(store, claim):
    progress = Progress({"topic": 7}, Pace(19_000, 3, 50))
    store.save([Changes(claim, None, progress=progress)])
    assert store.claim([claim.partition])[0].progress == progress


def test_what_is_saved_is_loaded(store, claim):
    accounts = {f"'; --é{n}": b"x" * n for n in range(1, 6000)} | {"large": os.urandom(20 << 20)}
    chunks = {("large", n.to_bytes(2)): b"c" for n in range(5100)}  # more than a page
    store.save([Changes(claim, 7, accounts, chunks, alarms={9: set(accounts)})])
    assert store.load([*accounts, "unknown"]) == accounts
    assert dict(store.scan()).items() >= accounts.items()
    assert len(store.load_chunks("large", [b"none", *(key for _, key in chunks)])) == 5100
    store.save([Changes(claim, 7, chunks={("large", bytes(2)): b"renewed"})])
    assert store.load_chunks("large", [bytes(2)]) == {bytes(2): b"renewed"}
    assert store.alarms(claim.partition, 9) == set(accounts)
    assert store.claim([claim.partition])[0].day == 7


def test_a_save_of_more_than_a_socket_holds(store, claim):
    accounts = {f"bulky-{n}": bytes(300_000) for n in range(400)}
    store.save([Changes(claim, 1, accounts)])
    assert store.load(accounts) == accounts


def test_later_saves_replace_accounts_add_alarms_and_drop_rung_ones(store, claim):
    store.save([Changes(claim, 1, {"u": b"z"}, alarms={2: {"u"}, 3: {"u"}})])
    store.save([Changes(claim, 2, {"u": b"a"}, alarms={3: {"v"}}, rung={2})])
    assert store.load(["u"]) == {"u": b"a"}
    assert store.alarm_days(claim.partition) == {3}
    assert [store.alarms(claim.partition, day) for day in (2, 3)] == [set(), {"u", "v"}]


def test_a_former_owner_cannot_replace_newer_state(store, claim):
    store.save([Changes(claim, 1, {"w": b"first"}, alarms={5: {"w"}})])
    [newer] = store.claim([claim.partition])
    store.save([Changes(newer, 2, {"w": b"newer"})])
    with pytest.raises(UnavailableError, match="another owner"):
        store.save([Changes(claim, 9, {"w": b"stale"}, rung={5})])
    assert store.load(["w"]) == {"w": b"newer"}
    assert store.alarms(claim.partition, 5) == {"w"}
    assert store.claim([claim.partition])[0].day == 2


def test_erasure_outlasts_any_later_save(store, claim):
    changes = Changes(claim, 1, {"gone": b"data"}, {("gone", b"id"): b"events"})
    store.save([changes])
    store.erase("gone", b"marker")
    store.save([changes])
    assert (store.load(["gone"]), store.load_chunks("gone", [b"id"])) == ({"gone": b"marker"}, {})


@pytest.mark.servers
def test_another_zone_or_partition_count_is_refused(deployment):
    with closing(CassandraStore(deployment.settings)) as store:
        store.check_layout(3)
        with pytest.raises(DuecastError, match="duecast repartition 4"):
            store.check_layout(4)
    deployment.options["zone"] = "Asia/Tokyo"
    with (
        closing(CassandraStore(deployment.settings)) as store,
        pytest.raises(DuecastError, match="zone UTC"),
    ):
        store.check_layout(3)


@pytest.mark.servers
def test_a_keyspace_keeps_its_first_number_of_shards(deployment):
    default = deployment.settings
    deployment.options["cassandra_shards"] = 7
    with closing(CassandraStore(deployment.settings)) as first:
        accounts = {f"u{number}": b"state" for number in range(30)}
        first.save([Changes(first.claim([0])[0], 1, accounts)])
    with closing(CassandraStore(default)) as second:
        assert second.load(accounts) == accounts
    deployment.options["cassandra_shards"] = 8
    with pytest.raises(DuecastError, match="stored in 7 shards"):
        CassandraStore(deployment.settings)


@pytest.mark.servers
def test_opening_waits_for_a_table_that_another_process_is_creating(deployment, monkeypatch):
    agree, failures = CassandraStore._agree_on_shards, [UnavailableError("Unknown CF 0de47d78")]

    def not_yet(store):
        if failures:
            raise failures.pop()
        return agree(store)

    monkeypatch.setattr(CassandraStore, "_agree_on_shards", not_yet)
    with closing(CassandraStore(deployment.settings)) as store:
        assert (failures, store.fact("shards")) == ([], str(deployment.settings.cassandra_shards))


@pytest.mark.servers
def test_a_worker_scans_no_table_since_a_scan_waits_for_a_dead_replica(deployment, monkeypatch):
    with closing(CassandraStore(deployment.settings)) as store:
        store.check_layout(2)
        [claim], asked, prepared = store.claim([1]), [], store.prepared
        monkeypatch.setattr(store, "prepared", lambda text: asked.append(text) or prepared(text))
        store.save([Changes(claim, 7, alarms={9: {"u"}}, progress=Progress({"topic": 5}))])
        store.note_attended([1])
        assert store.saved_offsets() == {("topic", 1): 5}
        assert (store.clock_days(), store.attended_partitions()) == ({1: 7}, {1})
        assert store.has_lost_accounts()
        store.save([Changes(claim, None, {"u": b"account"})])
        assert not store.has_lost_accounts()
    assert all("WHERE" in text for text in asked if text.startswith("SELECT"))
