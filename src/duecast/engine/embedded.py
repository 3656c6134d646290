"""The engine with no servers: an in-process model, an embedded store and outputs in a callback."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from math import inf

from duecast.config import Settings
from duecast.core.events import Event
from duecast.engine.engine import Engine, PartitionEvents, Refusal
from duecast.engine.outputs import Output, OutputRecord, OutputTopic, as_outputs
from duecast.engine.ports import DelayPredictor, Publisher
from duecast.engine.steps import Applied
from duecast.errors import DuecastError
from duecast.state.sqlite import SqliteStore
from duecast.state.store import Store

Receiver = Callable[[OutputTopic, Sequence[Output]], None]


class CallbackPublisher:
    def __init__(self, receive: Receiver) -> None:
        self._receive = receive

    def publish(self, topic: OutputTopic, records: Sequence[OutputRecord]) -> None:
        self._receive(topic, as_outputs(records))

    def forget(self, user_id: str) -> None:
        self._receive("score-updated", [{"user_id": user_id, "erased": True}])
        self._receive("retraining-outcomes", [{"user_id": user_id, "erased": True}])


class EmbeddedEngine(Engine):
    """Takes work through every stage at once. A save waits for no delivery and no commit."""

    def process(self, batch: Sequence[PartitionEvents], today: int = 0) -> list[Refusal]:
        self.complete(self.apply(batch, today))
        return self.refusals

    def complete(self, work: Iterator[Applied]) -> None:
        for applied in work:
            self.publish(self.predict(applied))
            self.outbox.take()  # with one order of input, nothing need wait for a save
            self.cache.changed.update(self.outbox.send_taken())
            if self.needs_save:
                self.save()

    def save(self) -> None:
        self._store.save(self.take_changes())
        self.mark_saved()


def replay(
    events: Iterable[Event],
    predictor: DelayPredictor,
    publisher: Publisher,
    settings: Settings,
    store: Store | None = None,
    until_day: int = 0,
) -> None:
    """Stream time-ordered events through the engine, as `worker --clock events` would."""
    engine = EmbeddedEngine(store or SqliteStore(), predictor, publisher, settings, replay=True)
    engine.claim([0])
    for batch in batched(events, settings.batch_records, strict=False):
        for refusal in engine.process([PartitionEvents(0, batch)]):
            raise DuecastError(f"user {refusal.user_id!r}: {refusal.reason}")
    engine.complete(engine.advance(0, until_day, released_until=inf))
    engine.save()
