from collections import Counter
from contextlib import suppress

import pytest

from duecast.core.account import Account
from duecast.core.history import History
from duecast.engine import outputs
from duecast.engine.cache import AccountCache
from duecast.engine.clock import DailyClock
from duecast.engine.outbox import Outbox
from duecast.errors import UnavailableError
from duecast.schemas import OUTCOMES, WARNINGS
from duecast.state import cassandra
from duecast.state.cassandra import CassandraStore
from duecast.state.store import Changes
from duecast.streams.checkpoint import Checkpoints
from duecast.streams.merge import PartitionBuffer
from duecast.streams.publisher import KafkaPublisher
from tests.faults.soak import simulate
from tests.faults.world import World


def test_nothing_is_lost_or_doubled():
    totals = sum(map(simulate, range(400)), Counter())
    del totals["events"]
    assert len(totals) == 9, "a kind of fault never struck"
    assert min(totals.values()) > 15


def test_a_seed_always_gives_the_same_run(monkeypatch):
    worlds = []
    for _ in range(2):
        worlds.append(World(7, monkeypatch.setattr))
        worlds[-1].run()
        for letter in worlds[-1].outputs["dead-letter"]:
            del letter["refused_at"]  # the host's time
    assert worlds[0].faults
    assert worlds[0].outputs == worlds[1].outputs


def wrap(patch, owner, name, wrapper):
    right = getattr(owner, name)
    patch(owner, name, lambda *arguments, **named: wrapper(right, *arguments, **named))


def progress_before_save(patch):
    def save(right, store, changes):
        right(store, [Changes(each.claim, None, progress=each.progress) for each in changes])
        right(store, changes)

    wrap(patch, CassandraStore, "save", save)


def save_before_confirm(patch):
    def start(right, checkpoints, whole=True):
        checkpoints.finish()
        checkpoints._store.save(checkpoints._engine.take_changes())
        checkpoints._engine.mark_saved()
        right(checkpoints, whole)

    wrap(patch, Checkpoints, "start", start)


def failed_delivery_unnoticed(patch):
    def confirm(right, publisher):
        with suppress(UnavailableError):
            right(publisher)

    wrap(patch, KafkaPublisher, "confirm", confirm)


def offsets_of_what_was_only_fetched(patch):
    patch(PartitionBuffer, "position", property(lambda buffer: buffer.fetched_to))


def alarms_being_saved_are_missed(patch):
    def take_changes(right, clock, *how):
        changes = right(clock, *how)
        clock.mark_saved()
        return changes

    wrap(patch, DailyClock, "take_changes", take_changes)


def no_fencing(patch):
    patch(cassandra, "EPOCH_SHIFT", 0)
    serials = iter(range(1, 10**9))
    patch(cassandra, "count", lambda _: (serial << 16 for serial in serials))


def no_duplicate_check(patch):
    patch("duecast.core.mentions.RecentIds.has", lambda *_: False)
    patch(Account, "_refold", lambda account, event, _: count_again(account.record))


def count_again(record):
    record.event_count += 1


def archive_not_consulted(patch):
    patch(History, "archived", lambda *_: [])


def sent_before_saved(patch, kind):
    def keep(right, outbox, account, partition, output):
        if not isinstance(output, kind):
            return right(outbox, account, partition, output)
        return outbox._publisher.publish(
            WARNINGS if kind is outputs.EarlyWarning else OUTCOMES, [output]
        )

    wrap(patch, Outbox, "keep", keep)


def outcomes_sent_before_they_are_saved(patch):
    sent_before_saved(patch, outputs.RetrainingOutcome)


def warnings_sent_before_they_are_saved(patch):
    sent_before_saved(patch, outputs.EarlyWarning)


def owners_share_sequences(patch):
    patch(outputs, "EPOCHS_TOLD_APART", 1)


def no_alarm_for_unsent_outcomes(patch):
    patch(DailyClock, "set_alarm_today", lambda *_: None)


def alarms_not_saved(patch):
    patch(CassandraStore, "alarm_days", lambda *_: set())


def alarms_dropped_before_accounts_are_saved(patch):
    def save(right, store, changes):
        right(store, [Changes(each.claim, None, rung=each.rung) for each in changes])
        right(store, changes)

    wrap(patch, CassandraStore, "save", save)


def eviction_during_a_save(patch):
    def take_changes(right, cache, *what):
        right(cache, *what)
        cache.mark_saved()

    wrap(patch, AccountCache, "take_changes", take_changes)


def clock_never_rings(patch):
    patch(DailyClock, "next_alarm", lambda *_: None)


def new_id_on_redelivery(patch):
    numbers = iter(range(10**9))
    patch(outputs, "output_id", lambda *_: str(next(numbers)))


def sequence_ignores_events(patch):
    patch(Account, "sequence", property(lambda account: account.record.day))


@pytest.mark.parametrize(
    "plant",
    [
        progress_before_save,
        save_before_confirm,
        failed_delivery_unnoticed,
        offsets_of_what_was_only_fetched,
        alarms_being_saved_are_missed,
        no_fencing,
        no_duplicate_check,
        archive_not_consulted,
        outcomes_sent_before_they_are_saved,
        warnings_sent_before_they_are_saved,
        owners_share_sequences,
        no_alarm_for_unsent_outcomes,
        alarms_not_saved,
        alarms_dropped_before_accounts_are_saved,
        eviction_during_a_save,
        clock_never_rings,
        new_id_on_redelivery,
        sequence_ignores_events,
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
    except AssertionError, KeyError:  # a debt folded in twice can also break the fold
        return True
    return False
