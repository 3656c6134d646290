"""The load policy: what is a backlog, which partitions wait in one, and when to checkpoint."""

import time
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from duecast.schemas.codec import Codec
from duecast.streams import load
from duecast.streams.consumer import InputConsumer
from duecast.streams.load import LoadPolicy
from duecast.streams.publisher import KafkaPublisher
from tests.support.events import draw, repay

FAR = load.FAR_BEHIND_RECORDS + 1


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(load, "time", clock)
    return clock


def buffers(*unfetched):
    """A pair of counts for each partition."""
    return {
        (topic, partition): SimpleNamespace(unfetched=count, backlog=count)
        for partition, counts in enumerate(unfetched)
        for topic, count in zip("tr", counts, strict=True)
    }


@pytest.mark.parametrize(
    ("events", "behind", "is_backlog"), [(4095, FAR - 1, False), (4096, 0, True), (1, FAR, True)]
)
def test_a_backlog_lasts_from_its_first_sign_until_all_is_read(events, behind, is_backlog):
    policy = LoadPolicy(4096)
    policy.postponed(buffers((behind, 0)))
    policy.note_batch(events)
    policy.note_batch(1)
    assert policy.in_backlog == is_backlog
    policy.note_all_read()
    assert not policy.in_backlog


@pytest.mark.parametrize(
    ("events", "changed", "seconds"),
    [
        (1, 1, [*range(1, 161)]),
        (9, 5000, [*range(5, 161, 5)]),
        (900, 40_000, [40, 80, 120, 160]),
        (900, 90_000, [60, 120]),
        (5000, 5000, [5, 65, 100, 160]),
    ],
    ids=["quiet", "busy", "heavy", "heaviest", "backlog"],
)
def test_checkpoints_thin_out_with_the_load(clock, events, changed, seconds):
    policy, taken = LoadPolicy(4096), []
    for clock.now in range(1, 161):
        if events >= load.BACKLOG_EVENTS:  # a second partition's backlog begins at 100
            policy.postponed(buffers((FAR * (clock.now < 100), 0), (FAR * (clock.now >= 100), 0)))
        policy.note_batch(events)
        if policy.checkpoint_is_due(changed):
            policy.note_checkpoint()
            taken.append(clock.now)
    assert taken == seconds


def test_live_batches_pack_accounts_only_once_a_save_is_due_and_not_for_long(clock):
    policy, packed, waiting = LoadPolicy(4096), [], []
    for clock.now in range(1, 47):
        policy.note_batch(100)
        if policy.checkpoint_is_due(40_000) and policy.waits_for_packing(40_000):
            waiting.append(clock.now)
            assert not policy.waits_for_packing(10)
        packed.append(policy.accounts_to_pack(100))
    assert waiting == [40, 41, 42, 43, 44]
    assert set(packed[:39]) == {0}
    assert min(packed[39:]) > 100
    policy.note_checkpoint()
    assert policy.accounts_to_pack(100) == 0


def test_only_what_is_unread_of_far_behind_partitions_waits():
    waiting = LoadPolicy(1).postponed(buffers((5, 5), (FAR, FAR), (FAR, 0), (5, FAR)))
    assert waiting == {("t", 2), ("t", 3), ("r", 3)}


def test_a_partition_is_read_until_it_catches_up_or_its_time_is_over(clock):
    def fetched(now, *counts):
        clock.now, behind = now, buffers(*((count, 0) for count in counts))
        waiting = {partition for _, partition in policy.postponed(behind)}
        return [p for p, count in enumerate(counts) if count == FAR and p not in waiting]

    policy, seconds = LoadPolicy(1), load.SECONDS_PER_PARTITION
    assert fetched(0, FAR, FAR, FAR) == fetched(seconds - 1, FAR, FAR, FAR) == [0]
    assert fetched(seconds, FAR, FAR, FAR) == [1]
    assert fetched(seconds + 1, FAR, 5, FAR) == [2]
    assert fetched(2 * seconds + 1, FAR, 5, FAR) == [0]


@pytest.mark.servers
def test_every_event_arrives_once_and_in_order_however_often_partitions_wait(
    deployment, monkeypatch
):
    monkeypatch.setattr(load, "FAR_BEHIND_RECORDS", 100)
    monkeypatch.setattr(load, "SECONDS_PER_PARTITION", 0.01)
    waited = set()

    class Noting(LoadPolicy):
        def postponed(self, buffers):
            waited.update(found := super().postponed(buffers))
            return found

    deployment.options["buffer_megabytes"] = 8
    settings, sent = deployment.settings, defaultdict(list)
    for n in range(45_000):
        user = f"u{n % 30}"
        sent[user] += draw(f"t{n}", n / 1000, user=user), repay(f"t{n}", n / 1000, user=user)
    deployment.publish(each for step in zip(*sent.values(), strict=True) for each in step)

    received, deadline = defaultdict(list), time.monotonic() + 120
    publisher, count = KafkaPublisher(settings, Codec(settings)), settings.partitions
    consumer = InputConsumer(settings, publisher, Noting(1), count, 0, lambda _: {}, print, bool)
    with closing(consumer):
        while not consumer.idle and time.monotonic() < deadline:
            for source in consumer.take(1000, may_postpone=True, settled_at=0, wait=True).events:
                for event in source.events:
                    received[event.user_id].append(event)
    assert len({partition for _, partition in waited}) > 1
    assert received == sent
