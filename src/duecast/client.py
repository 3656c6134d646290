"""The publisher for payment systems. It loads neither torch nor the worker."""

from collections.abc import Iterable
from itertools import islice
from typing import Self

from duecast.config import Settings, load_settings
from duecast.schemas import AMENDMENTS, FRAUD_REPORTS, REPAYMENTS, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.schemas.records import Amendment, FraudReport, Record, Repayment, Transaction
from duecast.streams.publisher import KafkaPublisher

__all__ = ["Amendment", "Client", "FraudReport", "Repayment", "Settings", "Transaction"]

_EVENTS_PER_SEND = 1000
_RECORD_TYPES = {
    TRANSACTIONS: Transaction,
    REPAYMENTS: Repayment,
    AMENDMENTS: Amendment,
    FRAUD_REPORTS: FraudReport,
}


class Client:
    """Events are safe once `flush` returns or the `with` block ends without an error.

    After an `UnavailableError`, send everything since the last flush again: repeats are harmless.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or load_settings()
        self._publisher = KafkaPublisher(settings, Codec(settings))

    def send(self, *events: Record) -> None:
        for event in events:
            if not isinstance(event, Record):
                name = type(event).__name__
                raise TypeError(
                    f"cannot send a {name}: give a Transaction, Repayment, Amendment or FraudReport"
                )
        for topic, kind in _RECORD_TYPES.items():
            self._publisher.publish(topic, [each for each in events if isinstance(each, kind)])

    def send_all(self, events: Iterable[Record]) -> int:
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
