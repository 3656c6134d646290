"""`python -m benchmarks.scale MODEL`: the commands on a large ledger, and how costs grow."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from duecast.config import Settings
from duecast.core.events import Event, Repayment, Transaction
from duecast.embedded import CallbackPublisher
from duecast.engine.engine import Engine, Run
from duecast.inference.local import LocalPredictor
from duecast.state.sqlite import SqliteStore

START = datetime(2020, 1, 1, tzinfo=UTC)
DUECAST = Path(sys.executable).with_name("duecast")


def main(model: Path) -> None:
    print(f"--help: {min(seconds(command, '--help') for _ in range(5)):.2f} s")
    with TemporaryDirectory() as folder:
        ledger, out = Path(folder, "ledger.csv"), Path(folder, "scores.csv")
        for users in (700, 67_500):
            command("simulate", "--users", users, "--seed", 21, "--out", ledger)
            rows = ledger.read_bytes().count(b"\n") - 1
            print(
                f"score, {rows:,} rows:", command("score", ledger, "--model", model, "--out", out)
            )

    predictor = LocalPredictor(model)

    def engine() -> Engine:
        publisher = CallbackPublisher(lambda *_: None)
        made = Engine(SqliteStore(), predictor, publisher, Settings(), replay=False)
        made.claim([0])
        return made

    for users, each in ((2000, 5), (20_000, 5), (1, 5000), (1, 50_000)):
        took = seconds(feed, engine(), steady_book(users, each))
        print(f"engine, {users:,} users with {each:,} transactions each: {took:.2f} s")
    for users in (5000, 50_000):
        clocked = engine()
        feed(clocked, steady_book(users, 1, unpaid_users=2000))
        first_day = clocked.calendar.day(START) + 40
        clocked.advance(0, first_day)
        took = min(seconds(clocked.advance, 0, first_day + later) for later in range(1, 6))
        print(f"a day of the clock, 2,000 of {users:,} users overdue: {took * 1000:.0f} ms")


def command(*arguments: object) -> str:
    started = time.perf_counter()
    process = subprocess.Popen([DUECAST, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"duecast {arguments[0]} failed")
    return f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss >> 10} MB"


def steady_book(users: int, each: int, unpaid_users: int = 0) -> Iterator[Event]:
    """Every user draws each hour, and repays within it."""
    for index in range(each):
        at, name = START + timedelta(hours=index), f"t{index}"
        for user in range(users):
            yield Transaction(name, f"user-{user}", at, Decimal(50), "EUR", at + timedelta(days=30))
        for user in range(unpaid_users, users):
            yield Repayment(f"r{index}", name, f"user-{user}", at + timedelta(minutes=30))


def feed(engine: Engine, events: Iterator[Event]) -> None:
    while batch := list(islice(events, Settings.model_fields["batch_records"].default)):
        engine.process([Run(0, batch)])
    engine.checkpoint()


def seconds(work: Callable[..., None], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


if __name__ == "__main__":
    typer.run(main)
