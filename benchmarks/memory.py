"""`python -m benchmarks.memory MODEL`: a worker with a million users, and its restart."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import typer

from benchmarks.measure import drain
from benchmarks.systems import lone_worker
from duecast.client import Client
from duecast.schemas.records import Transaction


def main(model: Path, users: int = 1_000_000) -> None:
    with lone_worker(model) as (_, trial):
        for label, events in (
            (f"{users:,} new users", transactions(users, "first")),
            ("restarted with a cold cache", transactions(users // 10, "second")),
        ):
            with Client(trial.settings) as client:
                count = client.send_all(events)
            print(f"{label}:", drain(trial, {}, count), flush=True)


def transactions(users: int, name: str) -> Iterator[Transaction]:
    now = datetime.now(UTC)
    for user in range(users):
        yield Transaction(name, f"user-{user}", now, Decimal(50), "EUR", now + timedelta(days=30))


if __name__ == "__main__":
    typer.run(main)
