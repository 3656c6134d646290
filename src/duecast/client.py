"""The publisher for payment systems. It loads neither torch nor the worker."""

from collections.abc import Iterable
from itertools import islice
from typing import Self

from duecast.config import Settings, load_settings
from duecast.core.events import FraudReport, Input, Repayment, Transaction
from duecast.schemas.codec import EVENT_TYPES, Codec
from duecast.streams.publisher import KafkaPublisher

__all__ = ["Client", "FraudReport", "Repayment", "Settings", "Transaction"]

_EVENTS_PER_SEND = 1000


class Client:
    """Events are safe once `flush` returns or the `with` block ends without an error.

    After an `UnavailableError`, send everything since the last flush again: repeats are harmless.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or load_settings()
        self._publisher = KafkaPublisher(settings, Codec(settings))

    def send(self, *events: Input) -> None:
        for topic, kind in EVENT_TYPES.items():
            self._publisher.publish(topic, [each for each in events if isinstance(each, kind)])

    def send_all(self, events: Iterable[Input]) -> int:
        """Send a stream of any length. Returns how many events it held."""
        remaining, count = iter(events), 0
        self._publisher.send_in_bulk(True)
        while some := list(islice(remaining, _EVENTS_PER_SEND)):
            self.send(*some)
            count += len(some)
        self._publisher.send_in_bulk(False)
        return count

    def flush(self) -> None:
        self._publisher.confirm()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()
