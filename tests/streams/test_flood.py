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
