"""Commands that run and watch the stream."""

import sys
from typing import Annotated, Any, Literal

import typer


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
