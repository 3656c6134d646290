"""Far-behind partitions are fetched one at a time, and pausing the others loses nothing."""

import time
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from duecast.client import Client
from duecast.schemas.codec import Codec
from duecast.streams import turns
from duecast.streams.inbox import Inbox
from duecast.streams.kafka import Topics
from duecast.streams.publisher import KafkaPublisher
from tests.support.events import draw, repay

FAR = turns.FAR_BEHIND_RECORDS + 1


def lanes(*unfetched):
    """A pair of counts for each partition."""
    return {
        (topic, partition): SimpleNamespace(unfetched=count, backlog=count)
        for partition, counts in enumerate(unfetched)
        for topic, count in zip("tr", counts, strict=True)
    }


def test_only_unread_lanes_of_far_behind_partitions_wait():
    waiting = turns.Turns().waiting(lanes((5, 5), (FAR, FAR), (FAR, 0), (5, FAR)), now=0)
    assert waiting == {("t", 2), ("t", 3), ("r", 3)}


def test_a_turn_ends_on_catching_up_or_after_its_time():
    def fetched(now, *counts):
        behind = lanes(*((count, 0) for count in counts))
        waiting = {partition for _, partition in in_turn.waiting(behind, now)}
        return [p for p, count in enumerate(counts) if count == FAR and p not in waiting]

    in_turn, turn = turns.Turns(), turns.TURN_SECONDS
    assert fetched(0, FAR, FAR, FAR) == fetched(turn - 1, FAR, FAR, FAR) == [0]
    assert fetched(turn, FAR, FAR, FAR) == [1]
    assert fetched(turn + 1, FAR, 5, FAR) == [2]
    assert fetched(2 * turn + 1, FAR, 5, FAR) == [0]


@pytest.mark.servers
def test_every_event_arrives_once_and_in_order_however_often_turns_change(deployment, monkeypatch):
    monkeypatch.setattr(turns, "FAR_BEHIND_RECORDS", 100)
    monkeypatch.setattr(turns, "TURN_SECONDS", 0.01)
    waited, waiting = set(), turns.Turns.waiting

    def noting(*arguments):
        waited.update(found := waiting(*arguments))
        return found

    monkeypatch.setattr(turns.Turns, "waiting", noting)
    deployment.options["buffer_megabytes"] = 8
    settings, sent = deployment.settings, defaultdict(list)
    for n in range(45_000):
        user = f"u{n % 30}"
        sent[user] += draw(f"t{n}", n / 1000, user=user), repay(f"t{n}", n / 1000, user=user)
    count = Topics(settings).ensure()
    with Client(settings) as client:
        client.send_all(each for step in zip(*sent.values(), strict=True) for each in step)

    received, deadline = defaultdict(list), time.monotonic() + 120
    publisher = KafkaPublisher(settings, Codec(settings))
    with closing(Inbox(settings, publisher, count, 0, lambda _: None, lambda _: None)) as inbox:
        while not inbox.idle and time.monotonic() < deadline:
            for entries in inbox.take(1000, in_turns=True).values():
                for entry in entries:
                    received[entry.event.user_id].append(entry.event)
    assert len({partition for _, partition in waited}) > 1
    assert received == sent
