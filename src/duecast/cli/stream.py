"""Commands that feed, run and watch the stream."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from duecast.cli.options import reads_ledger

if TYPE_CHECKING:
    import polars as pl


@reads_ledger
def publish(ledger: pl.DataFrame) -> None:
    """Send a ledger to the input topics in time order."""
    from duecast.client import Client
    from duecast.config import load_settings
    from duecast.ledger.events import ledger_events
    from duecast.streams.kafka import Topics

    settings = load_settings()
    Topics(settings).ensure()
    with Client(settings) as client:
        count = client.send_all(ledger_events(ledger))
    typer.echo(f"Published {len(ledger):,} transactions and {count - len(ledger):,} repayments.")


def worker(
    clock: Annotated[
        Literal["wall", "events"], typer.Option(help="Use events to replay history.")
    ] = "wall",
    drain: Annotated[bool, typer.Option("--drain", help="Exit once all input is done.")] = False,
) -> None:
    """Score the input topics."""
    from duecast.config import load_settings
    from duecast.logs import configure_logs
    from duecast.streams.worker import run_worker

    configure_logs()
    run_worker(load_settings(), replay=clock == "events", drain=drain)


def tail(
    topic: str,
    drain: Annotated[bool, typer.Option("--drain", help="From its start to its end.")] = False,
) -> None:
    """Print a topic as JSON lines."""
    from duecast.config import load_settings
    from duecast.streams.reader import read_records

    for record in read_records(load_settings(), topic, drain=drain):
        print_json(record, flush=not drain)


def print_json(value: Any, flush: bool = False) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    if flush:
        sys.stdout.buffer.flush()
