from collections import Counter

import pytest

from duecast.core.account import Account
from duecast.core.debt import Outcome
from duecast.engine import outputs
from duecast.engine.cache import AccountCache
from duecast.engine.clock import DailyClock
from duecast.engine.engine import Engine
from duecast.state import cassandra
from duecast.state.cassandra import CassandraStore
from tests.faults.soak import simulate
from tests.faults.worker import Worker
from tests.faults.world import World


def test_nothing_is_lost_or_doubled():
    totals = sum(map(simulate, range(600)), Counter())
    for fault in ("crash", "frozen owner", "handover", "failed call", "partial store call"):
        assert totals[fault] > 50


def test_a_seed_always_gives_the_same_run(monkeypatch):
    worlds = [World(7, monkeypatch.setattr), World(7, monkeypatch.setattr)]
    for world in worlds:
        world.run()
    assert worlds[0].faults
    assert worlds[0].outputs == worlds[1].outputs


def wrap(patch, owner, name, wrapper):
    right = getattr(owner, name)
    patch(owner, name, lambda *arguments: wrapper(right, *arguments))


def commit_before_save(patch):
    def checkpoint(right, engine, commit=lambda: None):
        commit()
        right(engine)

    wrap(patch, Engine, "checkpoint", checkpoint)


def save_before_confirm(patch):
    confirm = Worker.confirm

    def checkpoint(right, engine, commit=lambda: None):
        right(engine)
        engine.wait_until_saved()
        confirm(engine._publisher)
        commit()

    patch(Worker, "confirm", lambda _: None)
    wrap(patch, Engine, "checkpoint", checkpoint)


def no_fencing(patch):
    patch(cassandra, "EPOCH_SHIFT", 0)
    serials = iter(range(1, 10**9))
    patch(cassandra, "count", lambda _: (serial << 16 for serial in serials))


def no_duplicate_check(patch):
    patch("duecast.core.log.Marks.has", lambda *_: False)
    patch(Account, "_refold", lambda account, event, _: count_again(account.record))


def count_again(record):
    record.event_count += 1


def archive_not_consulted(patch):
    patch(Account, "needs_archive", lambda *_: False)


def alarms_not_saved(patch):
    patch(CassandraStore, "alarm_days", lambda *_: set())


def alarms_dropped_before_accounts_are_saved(patch):
    def save(right, store, changes):
        right(store, [type(each)(each.claim, each.claim.day, rung=each.rung) for each in changes])
        right(store, changes)

    wrap(patch, CassandraStore, "save", save)


def eviction_during_a_save(patch):
    def take_changes(right, cache, changes):
        right(cache, changes)
        cache.mark_saved()
        cache.evict()

    wrap(patch, AccountCache, "take_changes", take_changes)


def clock_never_rings(patch):
    patch(DailyClock, "next_alarm", lambda *_: None)


def new_id_on_redelivery(patch):
    numbers = iter(range(10**9))
    patch(outputs, "output_id", lambda *_: str(next(numbers)))


def sequence_ignores_events(patch):
    patch(Account, "sequence", property(lambda account: account.record.day))


def outcome_sequence_ignores_repayments(patch):
    patch(Outcome, "sequence", property(lambda outcome: outcome.delay_days or 0))


@pytest.mark.parametrize(
    "plant",
    [
        commit_before_save,
        save_before_confirm,
        no_fencing,
        no_duplicate_check,
        archive_not_consulted,
        alarms_not_saved,
        alarms_dropped_before_accounts_are_saved,
        eviction_during_a_save,
        clock_never_rings,
        new_id_on_redelivery,
        sequence_ignores_events,
        outcome_sequence_ignores_repayments,
    ],
)
def test_a_planted_bug_is_caught(plant, monkeypatch):
    with monkeypatch.context() as patches:
        plant(patches.setattr)
        seed = next(filter(fails_a_check, range(1000)), None)
    assert seed is not None
    assert not fails_a_check(seed)


def fails_a_check(seed):
    try:
        simulate(seed)
    except AssertionError:
        return True
    return False
