"""Reads topics from outside the worker's group, and commits nothing."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from duecast.config import Settings
from duecast.errors import DuecastError, InvalidEventError
from duecast.schemas import TOPICS
from duecast.schemas.codec import Codec
from duecast.streams.kafka import Offsets, Topics, is_end, kafka_outages, make_client

POLL_SECONDS = 0.1
RECORDS_AT_ONCE = 2000


class TopicReader:
    def __init__(
        self, settings: Settings, topics: Sequence[str], resume_at: Offsets | None = None
    ) -> None:
        """It reads nothing until the first `find_ends`."""
        self._settings, self._wanted, self._topics = settings, topics, Topics(settings)
        self.offsets = dict(resume_at or {})  # of the next record to read
        self._ends: Offsets = {}
        own = {
            "group.id": f"{settings.group}-reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,  # the only word from a partition that retention emptied
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 100,
        }
        self._consumer = make_client(Consumer, settings, own)

    def find_ends(self, skip_to_them: bool = False) -> bool:
        """Also starts on partitions that are new. Returns whether there are any at all."""
        counts, name = self._topics.partition_counts(), self._topics.name
        ends = self._topics.end_offsets(
            [(name(topic), part) for topic in self._wanted for part in range(counts.get(topic, 0))]
        )
        if new := ends.keys() - self._ends.keys():
            self.offsets |= {at: ends[at] for at in new if skip_to_them}
            with kafka_outages(self._settings):
                self._consumer.incremental_assign(
                    [TopicPartition(*at, self.offsets.get(at, OFFSET_BEGINNING)) for at in new]
                )
        self._ends |= ends
        return bool(ends)

    @property
    def at_ends(self) -> bool:
        """Those that `find_ends` last found."""
        return all(self.offsets.get(at, 0) >= end for at, end in self._ends.items())

    def poll(self, limit: int = RECORDS_AT_ONCE, seconds: float = POLL_SECONDS) -> list[Message]:
        records = []
        with kafka_outages(self._settings):
            for message in self._consumer.consume(limit, seconds):
                is_record = not is_end(message)
                at = message.topic() or "", message.partition() or 0
                self.offsets[at] = (message.offset() or 0) + is_record
                if is_record:
                    records.append(message)
        return records

    def until_ends(self) -> Iterator[Message]:
        while not self.at_ends:
            records = self.poll()
            yield from records
            if not records:
                self._topics.partition_counts()  # raises if Kafka has gone

    def close(self) -> None:
        self._consumer.close()


def read_topic(settings: Settings, topic: str, *, drain: bool) -> Iterator[Message]:
    """With `drain`, all that the topic holds now; without, what comes from now on."""
    if topic not in TOPICS:
        raise DuecastError(f"{topic!r} is not one of {', '.join(TOPICS)}")
    with closing(TopicReader(settings, [topic])) as reader:
        if not reader.find_ends(skip_to_them=not drain):
            name = settings.topic_prefix + topic
            raise DuecastError(
                f"the topic {name} does not exist yet: start a worker or publish first"
            )
        yield from reader.until_ends()
        while not drain:
            yield from reader.poll()


def read_records(settings: Settings, topic: str, *, drain: bool) -> Iterator[dict[str, Any]]:
    """Decoded. One that cannot be decoded is described instead."""
    codec = Codec(settings)
    for message in read_topic(settings, topic, drain=drain):
        try:
            yield decoded(codec, topic, message)
        except InvalidEventError as error:
            yield {"undecodable": str(error), "key": message.key(), "value": message.value()}


def decoded(codec: Codec, topic: str, message: Message, into: Any = None) -> Any:
    """A tombstone becomes a record that says `erased`."""
    if (value := message.value()) is None:
        return {"user_id": (message.key() or b"").decode(errors="replace"), "erased": True}
    return codec.decode(topic, value, into)
