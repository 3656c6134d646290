"""Refused records: publishing them, and closing them by replay or dismissal."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from hashlib import blake2b

from confluent_kafka import Message
from msgspec import Struct

from duecast.config import Settings
from duecast.core.events import MAX_ID_LENGTH, MAX_REVISION
from duecast.core.gaps import Gap
from duecast.engine.outputs import RECORD_FORMAT, output_id
from duecast.errors import DuecastError
from duecast.schemas import ACCOUNT_INPUTS, CLOSED_LETTERS, DEAD_LETTERS
from duecast.schemas.codec import Codec
from duecast.streams import metrics
from duecast.streams.kafka import Topics
from duecast.streams.markers import CLOSES, key_of
from duecast.streams.publisher import KafkaPublisher
from duecast.streams.reader import read_topic

# So that a dead letter always fits in a Kafka record. The key of any valid user fits too.
KEPT_BYTES, KEPT_KEY_BYTES, KEPT_CHARACTERS = 256 * 1024, 1024, 1000
_ID_FIELDS = ("transaction_id", "repayment_id", "amendment_id")  # by tag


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
    user_id: str | None = None
    format: int = RECORD_FORMAT


class ClosedLetter(Struct):
    id: str
    how: str
    closed_at: datetime
    format: int = RECORD_FORMAT


def letter_id(topic: str, message: Message) -> str:
    """With the record's time, since a topic that is made again uses the same offsets."""
    return output_id(
        topic, *map(str, (message.partition(), message.offset(), message.timestamp()[1]))
    )


def whose(codec: Codec, topic: str, message: Message) -> tuple[str | None, Gap]:
    """The user of a refused record and the event that it was meant to be, as far as they show."""
    fields, tag = codec.salvage(topic, message.value()), ACCOUNT_INPUTS.index(topic)
    user_id = _as_id(fields.get("user_id")) or _as_id(key_of(message))
    event_id, revision = _as_id(fields.get(_ID_FIELDS[tag])), fields.get("revision") or 0
    if event_id and type(revision) is int and 0 <= revision <= MAX_REVISION:
        return user_id, Gap((tag, event_id), revision)
    return user_id, Gap()


def _as_id(value: object) -> str | None:
    text = str(value) if type(value) in (str, int) else ""
    return text if text.strip() and len(text) <= MAX_ID_LENGTH else None


class DeadLetterQueue:
    def __init__(self, settings: Settings, codec: Codec, publisher: KafkaPublisher) -> None:
        self._prefix, self._codec, self._publisher = settings.topic_prefix, codec, publisher

    def id_of(self, message: Message) -> str:
        return letter_id(self._topic_of(message), message)

    def refuse(self, message: Message, reason: str, user_id: str | None) -> None:
        key, value = message.key(), message.value()
        letter = DeadLetter(
            self.id_of(message),
            self._topic_of(message),
            message.partition() or 0,
            message.offset() or 0,
            key and key[:KEPT_KEY_BYTES],
            value and value[:KEPT_BYTES],
            len(key or b"") > KEPT_KEY_BYTES or len(value or b"") > KEPT_BYTES,
            reason[:KEPT_CHARACTERS],
            datetime.now(UTC),
            user_id,
        )
        [encoded] = self._codec.encode(DEAD_LETTERS, [letter])
        self._publisher.send(DEAD_LETTERS, [(letter.key, encoded)])
        metrics.DEAD_LETTERS.inc()

    def note_closed(self, ids: Collection[str], how: str) -> None:
        now = datetime.now(UTC)
        values = self._codec.encode(CLOSED_LETTERS, [ClosedLetter(each, how, now) for each in ids])
        self._publisher.send(CLOSED_LETTERS, zip(ids, values, strict=True))

    def _topic_of(self, message: Message) -> str:
        return str(message.topic()).removeprefix(self._prefix)


def open_letters(settings: Settings) -> Iterator[DeadLetter]:
    """Each once, however often it was delivered."""
    Topics(settings).create_missing()
    codec, seen = (
        Codec(settings),
        set(map(key_of, read_topic(settings, CLOSED_LETTERS, drain=True))),
    )
    for message in read_topic(settings, DEAD_LETTERS, drain=True):
        letter = codec.decode(DEAD_LETTERS, message.value() or b"", DeadLetter)
        if letter.id not in seen:
            seen.add(letter.id)
            yield letter


def close_letters(
    settings: Settings, ids: Collection[str], user_id: str | None, *, replay: bool
) -> int:
    """Those named, or the user's, or all. Returns how many records were replayed or dismissed."""
    letters = [
        each
        for each in open_letters(settings)
        if (each.id in ids or not ids) and user_id in (None, each.user_id)
    ]
    if unknown := set(ids) - {each.id for each in letters}:
        raise DuecastError(f"no open dead letter has the id {min(unknown)}: nothing was changed")
    codec, closed, sent = Codec(settings), [], set()
    publisher = KafkaPublisher(settings, codec)
    for letter in letters:
        content = blake2b(repr((letter.topic, letter.key, letter.value)).encode()).digest()
        if replay and content not in sent:
            sent.add(content)
            publisher.send(letter.topic, [(letter.user_id or letter.key, letter.value)])
        if letter.user_id:  # after the record, which opens a letter of its own if it fails again
            publisher.send(letter.topic, [(letter.user_id, None)], headers={CLOSES: letter.id})
        closed.append(letter.id)
    publisher.confirm()  # first, so that a failed run can be repeated
    queue = DeadLetterQueue(settings, codec, publisher)
    queue.note_closed(closed, "replayed" if replay else "dismissed")
    publisher.confirm()
    return len(sent if replay else closed)
