from unittest.mock import Mock

import pytest
from confluent_kafka import Message

from duecast.config import Settings
from duecast.errors import DuecastError
from duecast.schemas.codec import Codec
from duecast.streams.dead_letters import DeadLetterQueue


def refuse_every(step, batch=32_000):
    queue = DeadLetterQueue(Settings(), Codec(Settings()), Mock())
    queue.records_seen = batch
    for index in range(0, batch, step):
        queue.refuse(Message(topic="t", partition=0, offset=index), "no", batch - index)


def test_a_flood_is_judged_by_its_share_however_large_the_batch():
    refuse_every(11)
    with pytest.raises(DuecastError, match="1,001 of the last 10,000"):
        refuse_every(9)


def test_a_dead_letter_of_the_largest_record_is_far_smaller():
    publisher, huge = Mock(), bytes(500_000)
    queue = DeadLetterQueue(Settings(), Codec(Settings()), publisher)
    queue.refuse(Message(topic="t", partition=0, offset=0, key=huge, value=huge), "\0" * 60_000)
    [(key, value)] = publisher.send.call_args.args[1]
    assert len(key) + len(value) < 400_000
