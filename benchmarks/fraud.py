"""`python -m benchmarks.fraud MODEL FRAUD_MODEL PAYMENTS`: the worker with both models."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import typer
from msgspec.structs import replace

from benchmarks.measure import LATENCY_SECONDS, WARM_UP_SECONDS, drain, latency
from benchmarks.systems import lone_worker
from duecast.client import Client
from duecast.ledger.read import read_payments
from duecast.lifecycle.models import open_models
from duecast.models.folder import read_info
from duecast.models.fraud.examples import report_of, transactions_of
from duecast.models.fraud.info import FRAUD
from duecast.schemas.records import Transaction, record_of
from duecast.streams.reader import read_records

RATE = 1000


def main(model: Path, fraud_model: Path, payments: Path, newest: int = 200_000) -> None:
    """The `newest` payments are a backlog, but for the very last, which are sent live."""
    table = read_payments(payments).tail(newest)
    events = list(transactions_of(table, read_info(fraud_model, FRAUD).fields))
    backlog = events[: -RATE * (LATENCY_SECONDS + WARM_UP_SECONDS)]
    frauds = [each for each, is_fraud in zip(backlog, table["is_fraud"], strict=False) if is_fraud]

    def live(start: datetime, count: int) -> Iterator[Transaction]:
        for index, event in enumerate(events[-count:]):
            yield replace(record_of(event), created_at=start + timedelta(seconds=index / RATE))

    with lone_worker(model) as (stack, trial):
        with open_models(trial.settings, stack.model_repository) as models:
            models.promote(str(fraud_model))
        with Client(trial.settings) as client:
            reports = [report_of(each, timedelta(days=7)) for each in frauds]
            client.send_all(map(record_of, [*backlog, *reports]))
        print("backlog:", drain(trial, {}, len(backlog)))
        with trial.running():
            print("live:", latency(trial, live, RATE))
        warnings = read_records(trial.settings, "early-warning", drain=True)
        print(f"warned: {sum(each['kind'] == 'fraud' for each in warnings) / len(events):.3%}")


if __name__ == "__main__":
    typer.run(main)
