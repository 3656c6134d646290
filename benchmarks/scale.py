"""`python -m benchmarks.scale MODEL`: how the engine's costs grow with users and history."""

import gc
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import typer

from duecast.config import Settings
from duecast.core.events import Event, RepaymentSettled, TransactionCreated
from duecast.core.units import DAY_US, micros_of
from duecast.engine.embedded import CallbackPublisher, EmbeddedEngine
from duecast.engine.engine import PartitionEvents
from duecast.inference.local import LocalPredictor
from duecast.state.sqlite import SqliteStore
from duecast.streams.load import LoadPolicy

START = datetime(2020, 1, 1, tzinfo=UTC)
HOUR_US = DAY_US // 24
ROUNDS = 3


def main(model: Path) -> None:
    gc.disable()  # a worker, too, collects only between batches
    predictor = LocalPredictor(model)

    def engine() -> EmbeddedEngine:
        publisher = CallbackPublisher(lambda *_: None)
        made = EmbeddedEngine(SqliteStore(), predictor, publisher, Settings(), replay=False)
        made.claim([0])
        return made

    for small, large in (((2000, 5), (20_000, 5)), ((1, 5000), (1, 50_000))):
        for _ in range(ROUNDS):
            # Ten small books take as long as a large one, so the machine's drift sways both alike.
            tenth = sum(seconds(feed, engine(), steady_book(*small)) for _ in range(10)) / 10
            whole = seconds(feed, engine(), steady_book(*large))
            print(
                f"(users, transactions each) {small}: {tenth:.2f} s; {large}: {whole:.2f} s, "
                f"{whole / tenth:.1f} times"
            )
    for users in (5000, 50_000):
        clocked = engine()
        feed(clocked, steady_book(users, 1, unpaid_users=2000))
        first_day = clocked.calendar.day(START) + 40
        clocked.complete(clocked.advance(0, first_day))
        days = (clocked.advance(0, first_day + later) for later in range(1, 6))
        took = min(seconds(clocked.complete, day) for day in days)
        print(f"a day of the clock, 2,000 of {users:,} users overdue: {took * 1000:.0f} ms")


def steady_book(users: int, each: int, unpaid_users: int = 0) -> Iterator[Event]:
    """Every user draws each hour, and repays within it."""
    for index in range(each):
        at_us, name = micros_of(START) + index * HOUR_US, f"t{index}"
        due_at_us = at_us + 30 * DAY_US
        for user in range(users):
            yield TransactionCreated(name, f"user-{user}", at_us, 500_000, "EUR", due_at_us)
        for user in range(unpaid_users, users):
            yield RepaymentSettled(f"r{index}", name, f"user-{user}", at_us + HOUR_US // 2)


def feed(engine: EmbeddedEngine, events: Iterator[Event]) -> None:
    limit = LoadPolicy(Settings().batch_records).batch_limit(engine.may_reorder)
    while batch := list(islice(events, limit)):
        engine.process([PartitionEvents(0, batch)])
    engine.save()
    gc.collect(1)


def seconds(work: Callable[..., None], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


if __name__ == "__main__":
    typer.run(main)
