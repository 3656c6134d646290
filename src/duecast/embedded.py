"""The engine with no servers: an in-process model, an embedded store and outputs in a callback."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from duecast.config import Settings
from duecast.core.book import Book
from duecast.core.events import Event
from duecast.core.score import Assessment
from duecast.engine.engine import Engine, Run
from duecast.engine.estimates import assess_books
from duecast.engine.outputs import Output, OutputTopic, Published, as_outputs
from duecast.engine.ports import Predictor, Publisher, Store
from duecast.errors import DuecastError
from duecast.state.sqlite import SqliteStore

Receiver = Callable[[OutputTopic, Sequence[Output]], None]
Item = TypeVar("Item")


class CallbackPublisher:
    def __init__(self, receive: Receiver) -> None:
        self._receive = receive

    def publish(self, topic: OutputTopic, records: Sequence[Published]) -> None:
        self._receive(topic, as_outputs(records))

    def forget(self, user_id: str) -> None:
        self._receive("score-updated", [{"user_id": user_id, "erased": True}])
        self._receive("retraining-outcomes", [{"user_id": user_id, "erased": True}])

    def confirm(self) -> None:
        """Delivery was complete when the callback returned."""


def replay(
    events: Iterable[Event],
    predictor: Predictor,
    publisher: Publisher,
    settings: Settings,
    store: Store | None = None,
    until_day: int = 0,
) -> None:
    """Stream time-ordered events through the engine, as `worker --clock events` would."""
    engine = Engine(store or SqliteStore(), predictor, publisher, settings, replay=True)
    engine.claim([0])
    for batch in _batches(events, settings.batch_records):
        for refusal in engine.process([Run(0, batch)]):
            raise DuecastError(f"user {batch[refusal.position].user_id!r}: {refusal.reason}")
    engine.advance(0, until_day)
    engine.checkpoint()


def final_scores(
    books: Iterable[tuple[str, Book]], predictor: Predictor, day: int, settings: Settings
) -> Iterator[Assessment]:
    """What a replay's last update would say of each user."""
    for some in _batches(books, settings.batch_records):
        yield from assess_books(some, predictor, day, settings.priors)


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
