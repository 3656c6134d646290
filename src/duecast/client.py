"""The publisher for payment systems. It loads neither torch nor the worker."""

from collections.abc import Iterable
from itertools import islice
from typing import Self

from msgspec.structs import asdict

from duecast.config import Settings, load_settings
from duecast.core.events import Event, Repayment, Transaction
from duecast.schemas import REPAYMENTS, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.streams.publisher import KafkaPublisher

__all__ = ["Client", "Repayment", "Settings", "Transaction"]

_EVENTS_PER_SEND = 1000


class Client:
    """Events are safe once `flush` returns or the `with` block ends without an error.

    After an `UnavailableError`, send everything since the last flush again: repeats are harmless.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or load_settings()
        self._publisher = KafkaPublisher(settings, Codec(settings))

    def send(self, *events: Event) -> None:
        for topic, kind in ((TRANSACTIONS, Transaction), (REPAYMENTS, Repayment)):
            self._publisher.publish(topic, [asdict(e) for e in events if isinstance(e, kind)])

    def send_all(self, events: Iterable[Event]) -> int:
        """Send a stream of any length. Returns how many events it held."""
        remaining, count = iter(events), 0
        while some := list(islice(remaining, _EVENTS_PER_SEND)):
            self.send(*some)
            count += len(some)
        return count

    def flush(self) -> None:
        self._publisher.confirm()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()
