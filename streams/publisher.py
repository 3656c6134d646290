"""Sending to Kafka, with every failed delivery noticed."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from confluent_kafka import KafkaError, Message, Producer

from duecast.config import Settings
from duecast.errors import DuecastError, UnavailableError
from duecast.schemas import OUTCOMES, SCORES
from duecast.schemas.codec import Codec
from duecast.streams.kafka import TIMEOUTS_PER_ELECTION, kafka_outages, make_client

LINGER_MILLISECONDS = 1
# For outcomes and backlogs, where nobody waits for one record. Each request costs the broker.
BULK_LINGER_MILLISECONDS = 250


class Keyed(Protocol):
    user_id: str


class KafkaPublisher:
    def __init__(self, settings: Settings, codec: Codec) -> None:
        self._settings, self._codec = settings, codec
        self._failures: list[KafkaError] = []
        self._in_bulk, self._patience = False, TIMEOUTS_PER_ELECTION * settings.timeout_seconds
        self._producers = {LINGER_MILLISECONDS: self._connect(LINGER_MILLISECONDS)}

    def send_in_bulk(self, wanted: bool) -> None:
        if wanted != self._in_bulk:
            self.confirm()  # or the other producer's records could overtake
            self._in_bulk = wanted

    def publish(self, topic: str, records: Sequence[Keyed]) -> None:
        if records:
            values = self._codec.encode(topic, records)
            self.send(topic, zip([record.user_id for record in records], values, strict=True))

    def forget(self, user_id: str) -> None:
        for topic in (SCORES, OUTCOMES):
            self.send(topic, [(user_id, None)])

    def send(
        self, topic: str, pairs: Iterable[tuple[str | bytes | None, bytes | None]], **options: Any
    ) -> None:
        """Queue keys and values as they are. `options` go to `Producer.produce`."""
        in_bulk = self._in_bulk or topic == OUTCOMES
        linger = BULK_LINGER_MILLISECONDS if in_bulk else LINGER_MILLISECONDS
        if linger not in self._producers:
            self._producers[linger] = self._connect(linger)
        name, producer = self._settings.topic_prefix + topic, self._producers[linger]
        produce: Any = partial(producer.produce, **options) if options else producer.produce
        with kafka_outages(self._settings):
            for key, value in pairs:
                try:
                    produce(name, value, key)
                except BufferError:
                    self.confirm()
                    produce(name, value, key)
            producer.poll(0)

    def confirm(self) -> None:
        with kafka_outages(self._settings):
            patience = self._patience + 2
            waiting = any(producer.flush(patience) for producer in self._producers.values())
        if self._failures or waiting:
            failure = self._failures.pop() if self._failures else None
            is_final = failure and failure.code() == KafkaError.MSG_SIZE_TOO_LARGE
            raise (DuecastError if is_final else UnavailableError)(
                f"Kafka at {self._settings.kafka_servers} did not take every record: "
                + (failure.str() if failure else "no answer")
                + ". Let our topics take records of 1 MB, as is the default" * bool(is_final)
            )

    def abandon(self) -> None:
        """Drop what is unsent, so that it cannot arrive long after newer records."""
        for producer in self._producers.values():
            producer.purge(blocking=False)
            producer.poll(0)

    def _connect(self, linger_milliseconds: int) -> Producer:
        settings, failures = self._settings, self._failures

        def note_failure(error: KafkaError | None, _: Message) -> None:
            if error and not failures:
                failures.append(error)

        own = {
            "enable.idempotence": True,
            "acks": "all",
            "partitioner": "murmur2_random",  # as Java's producer
            "compression.type": "lz4",
            "linger.ms": linger_milliseconds,
            "queue.buffering.max.kbytes": settings.buffer_megabytes * 1024,
            "delivery.timeout.ms": int(self._patience * 1000) + linger_milliseconds,
            "delivery.report.only.error": True,
            "on_delivery": note_failure,
        }
        return make_client(Producer, settings, own)
