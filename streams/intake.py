"""Decides what each input record is, and sees that it reaches its user's partition."""

import time
from math import inf

from confluent_kafka import Message, murmur2

from duecast.core.events import EARLIEST_US, FUTURE_TOLERANCE_US
from duecast.core.gaps import GapNotice
from duecast.core.units import time_of
from duecast.errors import InvalidEventError
from duecast.schemas import FRAUD_REPORTS, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.streams.dead_letters import KEPT_BYTES, DeadLetterQueue, letter_id, whose
from duecast.streams.markers import CLOSES, ERASED, FORWARDED, headers_of, key_of
from duecast.streams.merge import InputRecord
from duecast.streams.publisher import KafkaPublisher


class Intake:
    def __init__(
        self, codec: Codec, publisher: KafkaPublisher, letters: DeadLetterQueue, partitions: int
    ) -> None:
        self._codec, self._publisher, self._letters = codec, publisher, letters
        self._partition_count = partitions
        self.erased_users: list[str] = []
        self.last_stray_at = -inf  # when a record last left for its partition, or came to it

    def decode(self, topic: str, partition: int, messages: list[Message]) -> list[InputRecord]:
        """Leaves out all that is not for this partition's accounts."""
        records: list[InputRecord] = []
        latest_us = time.time_ns() // 1000 + FUTURE_TOLERANCE_US
        for message in messages:
            if message.headers() and FORWARDED in headers_of(message):
                self.last_stray_at = time.monotonic()
            try:
                event = self._codec.decode_event(topic, message.value())
                if event.at_us > latest_us:
                    at = time_of(event.at_us)
                    raise InvalidEventError(f"its time, {at.isoformat()}, is in the future")
            except InvalidEventError as refusal:
                if notice := self._not_an_event(topic, partition, message, str(refusal)):
                    notice.at_us = records[-1].at_us if records else EARLIEST_US
                    records.append(InputRecord(notice.at_us, notice, message))
                continue
            if self._is_home(topic, partition, message, event.user_id):
                records.append(InputRecord(event.at_us, event, message))
        return records

    def _not_an_event(
        self, topic: str, partition: int, message: Message, reason: str
    ) -> GapNotice | None:
        marks = headers_of(message) if message.value() is None else {}
        if topic == FRAUD_REPORTS:  # which changes no account
            if ERASED not in marks:
                self._letters.refuse(message, reason, None)
            return None
        user_id, gap = whose(self._codec, topic, message)
        if user_id and not self._is_home(topic, partition, message, user_id):
            return None
        if ERASED in marks and topic == TRANSACTIONS:
            self.erased_users.append(key_of(message))
            return None
        if user_id and marks.get(CLOSES):
            return GapNotice(user_id, 0, marks[CLOSES].decode(errors="replace"), None)
        self._letters.refuse(message, reason, user_id)
        return GapNotice(user_id, 0, letter_id(topic, message), gap) if user_id else None

    def _is_home(self, topic: str, partition: int, message: Message, user_id: str) -> bool:
        """Only the user's own partition may touch their account, so any other sends it on."""
        key = user_id.encode()
        if (home := murmur2(key, self._partition_count)) == partition:
            return True
        value = message.value()  # one that is cut here is still too large there
        marks = {name: v for name, v in headers_of(message).items() if name in (CLOSES, ERASED)}
        self._publisher.send(
            topic,
            [(key, value and value[: KEPT_BYTES + 1])],
            partition=home,
            headers=marks | {FORWARDED: b"1"},
        )
        self.last_stray_at = time.monotonic()
        return False
