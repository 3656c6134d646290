"""Refused records: publishing them, stopping on a flood of them, and sending them back."""

from bisect import bisect_right, insort
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from hashlib import blake2b

from confluent_kafka import Message
from msgspec import Struct

from duecast.config import Settings
from duecast.engine.outputs import RECORD_FORMAT, output_id
from duecast.errors import DuecastError
from duecast.schemas import DEAD_LETTERS
from duecast.schemas.codec import Codec
from duecast.streams import metrics
from duecast.streams.publisher import KafkaPublisher
from duecast.streams.reader import read_topic

# So that a dead letter always fits in a Kafka record. The key of any valid user fits too.
KEPT_BYTES, KEPT_KEY_BYTES, KEPT_CHARACTERS = 256 * 1024, 1024, 1000
FLOOD_WINDOW_RECORDS = 10_000


class DeadLetter(Struct):
    id: str
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    truncated: bool
    reason: str
    refused_at: datetime
    format: int = RECORD_FORMAT


class DeadLetterQueue:
    def __init__(self, settings: Settings, codec: Codec, publisher: KafkaPublisher) -> None:
        self._settings, self._codec, self._publisher = settings, codec, publisher
        self.records_seen = 0
        self._refused_at_record: list[int] = []

    def refuse(self, message: Message, reason: str, records_ago: int = 0) -> None:
        topic = str(message.topic()).removeprefix(self._settings.topic_prefix)
        partition, offset = message.partition() or 0, message.offset() or 0
        key, value = message.key(), message.value()
        letter = DeadLetter(
            output_id(topic, str(partition), str(offset)),
            topic,
            partition,
            offset,
            key and key[:KEPT_KEY_BYTES],
            value and value[:KEPT_BYTES],
            len(key or b"") > KEPT_KEY_BYTES or len(value or b"") > KEPT_BYTES,
            reason[:KEPT_CHARACTERS],
            datetime.now(UTC),
        )
        [encoded] = self._codec.encode(DEAD_LETTERS, [letter])
        self._publisher.send(DEAD_LETTERS, [(letter.key, encoded)])
        metrics.DEAD_LETTERS.inc()
        self._stop_on_flood(letter, self.records_seen - records_ago)

    def _stop_on_flood(self, letter: DeadLetter, record_number: int) -> None:
        recent = self._refused_at_record
        del recent[: bisect_right(recent, record_number - FLOOD_WINDOW_RECORDS)]
        insort(recent, record_number)
        if (count := bisect_right(recent, record_number)) > self._settings.max_dead_letters:
            self._publisher.confirm()  # so that they can be looked at
            raise DuecastError(
                f"stopping: {count:,} of the last {FLOOD_WINDOW_RECORDS:,} records were "
                f"refused, the last on {letter.topic} because {letter.reason}. Fix the producer, "
                "or raise DUECAST_MAX_DEAD_LETTERS to let them pass"
            )


def read_dead_letters(settings: Settings) -> Iterator[DeadLetter]:
    """Each once, however often it was delivered."""
    codec, seen = Codec(settings), set()
    for message in read_topic(settings, DEAD_LETTERS, drain=True):
        letter = codec.decode(DEAD_LETTERS, message.value() or b"", DeadLetter)
        if letter.id not in seen:
            seen.add(letter.id)
            yield letter


def replay_dead_letters(settings: Settings, ids: Collection[str]) -> int:
    """Send the named letters, or with no names all, back to their topics. Returns how many."""
    publisher = KafkaPublisher(settings, Codec(settings))
    unknown, sent = set(ids), set()
    for letter in read_dead_letters(settings):
        unknown.discard(letter.id)
        # A replay that is refused again makes a second letter with the same bytes.
        content = blake2b(letter.topic.encode() + (letter.value or b""), digest_size=16).digest()
        if (letter.id in ids or not ids) and content not in sent:
            sent.add(content)
            publisher.send(letter.topic, [(letter.key, letter.value)])
    publisher.confirm()
    if unknown:
        raise DuecastError(f"no dead letter has the id {min(unknown)}; {len(sent)} were replayed")
    return len(sent)
