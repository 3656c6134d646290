"""Makes finished work safe. tests/streams/test_checkpoint.py names each way that it can fail."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future

import structlog

from duecast.engine.engine import Engine
from duecast.errors import UnavailableError
from duecast.state.store import Store
from duecast.streams import metrics
from duecast.streams.kafka import Offsets
from duecast.streams.publisher import KafkaPublisher

log = structlog.get_logger()


class Checkpoints:
    """One at a time. After an exception, start again from the saved offsets."""

    def __init__(
        self,
        publisher: KafkaPublisher,
        engine: Engine,
        store: Store,
        saver: Executor,
        commit: Callable[[Offsets], None],
    ) -> None:
        self._publisher, self._engine, self._store = publisher, engine, store
        self._saver, self._commit = saver, commit
        self.processed: Offsets = {}  # where the last batch that was published whole ends
        self.committed: Offsets = {}
        self._saved: Offsets = {}
        self._under_way: tuple[Future[None], Iterator[Future[None]]] | None = None

    def _confirm_save_commit(self, whole: bool) -> Iterator[Future[None]]:
        """The order that loses nothing.

        A saved event is a duplicate when it is read again, so its outputs must be delivered
        first. A committed one is not read again, so it must be saved first. Unless it is `whole`,
        it saves only the accounts that have outputs in the outbox.
        """
        offsets = self.processed
        with metrics.of_stage("confirm").time():
            self._publisher.confirm()

        changes = self._engine.take_changes(self._moved(offsets) if whole else {}, whole)
        saving = self._saver.submit(self._store.save, changes)
        yield saving  # scoring goes on meanwhile
        with metrics.of_stage("wait_for_save").time():
            saving.result()
        self._engine.mark_saved()
        if not whole:
            return
        self._saved = offsets

        # Not on the saving thread, which the consumer locks out while a rebalance waits for it.
        if offsets != self.committed:
            try:
                self._commit(offsets)
            except UnavailableError as error:  # as in a rebalance; it only costs repeats
                log.warning("offsets not committed", reason=str(error))
            else:
                self.committed = offsets

    def _moved(self, offsets: Offsets) -> dict[int, dict[str, int]]:
        moved = {partition for (_, partition), _ in offsets.items() - self._saved.items()}
        by_partition = {partition: dict[str, int]() for partition in moved}
        for (name, partition), offset in offsets.items():
            by_partition.get(partition, {})[name] = offset
        return by_partition

    @property
    def under_way(self) -> bool:
        return self._under_way is not None

    def start(self, whole: bool = True) -> None:
        self.finish()
        rest = self._confirm_save_commit(whole)
        self._under_way = next(rest), rest

    def finish(self, wait: bool = True) -> None:
        """Take the one under way to its end. Without `wait`, only if its save is over."""
        if self._under_way and (wait or self._under_way[0].done()):
            (_, rest), self._under_way = self._under_way, None
            next(rest, None)
