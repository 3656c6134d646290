"""Read a topic from outside the worker's group, for people and batch jobs."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Message,
    TopicPartition,
)

from duecast.config import Settings
from duecast.errors import DuecastError, InvalidEventError
from duecast.schemas import TOPICS
from duecast.schemas.codec import Codec
from duecast.streams.kafka import Topics, is_end, kafka_outages, reading_consumer


def read_topic(settings: Settings, topic: str, *, drain: bool) -> Iterator[Message]:
    """With `drain`, all that the topic holds now; without, what comes from now on."""
    if topic not in TOPICS:
        raise DuecastError(f"{topic!r} is not one of {', '.join(TOPICS)}")
    topics = Topics(settings)
    name, count = topics.name(topic), topics.partition_counts().get(topic)
    if not count:
        raise DuecastError(f"the topic {name} does not exist yet: start a worker or publish first")
    ends = topics.end_offsets([(name, partition) for partition in range(count)])
    unfinished = {partition: end for (_, partition), end in ends.items() if end}
    consumer = reading_consumer(settings)
    with closing(consumer), kafka_outages(settings):
        consumer.assign(
            [TopicPartition(*at, OFFSET_BEGINNING if drain else end) for at, end in ends.items()]
        )
        while unfinished or not drain:
            messages = consumer.consume(2000, 0.1)
            if not messages and drain:
                topics.partition_counts()  # raises if Kafka has gone
            for message in messages:
                partition, at_end = message.partition() or 0, is_end(message)
                if (message.offset() or 0) >= unfinished.get(partition, 0) and drain:
                    unfinished.pop(partition, None)
                elif not at_end:
                    yield message


def read_records(settings: Settings, topic: str, *, drain: bool) -> Iterator[dict[str, Any]]:
    """Decoded. A tombstone, or a record that cannot be decoded, is described instead."""
    codec = Codec(settings)
    for message in read_topic(settings, topic, drain=drain):
        if (value := message.value()) is None:
            yield {"user_id": (message.key() or b"").decode(errors="replace"), "erased": True}
            continue
        try:
            yield codec.decode(topic, value)
        except InvalidEventError as error:
            yield {"undecodable": str(error), "key": message.key(), "value": value}
