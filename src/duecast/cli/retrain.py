"""`duecast retrain` and `duecast monitor`."""

from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from duecast.cli.options import date_option

TESTED_DAYS = 90


def retrain(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    until: Annotated[
        date | None,
        date_option(f"Train before this day, test from it. Default: {TESTED_DAYS} days back."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="As in `duecast train`.")] = 0,
) -> None:
    """Train a candidate on the stream's outcomes and compare it with the serving model."""
    from duecast.cli.monitor_text import show_comparison
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, day_number
    from duecast.inference.pointer import read_pointer
    from duecast.inference.triton import TritonClient, TritonPredictor
    from duecast.lifecycle import retrain as candidate
    from duecast.lifecycle.card import write_card
    from duecast.lifecycle.live import known_now
    from duecast.models.delay.info import DELAY
    from duecast.models.delay.variants import VARIANTS
    from duecast.models.folder import check_replaceable
    from duecast.state.cassandra import CassandraStore

    check_replaceable(out)
    settings = load_settings()
    with closing(CassandraStore(settings)) as store, closing(TritonClient(settings)) as triton:
        pointer = read_pointer(store, DELAY)
        serving = TritonPredictor(triton, pointer.serving if pointer else None)
        known = known_now(settings, store)
        cutoff = day_number(until) if until else known.end_day - TESTED_DAYS
        card = candidate.retrain(
            store, known, serving, Calendar(settings.zone), cutoff, out, VARIANTS["default"], seed
        )
    show_comparison(card.contest)
    page = write_card(card, out)
    typer.echo(f"Wrote the model to {out} and its card to {page}. It is not promoted.")


def monitor(
    days: Annotated[int, typer.Option(min=7, max=3650, help="The recent period.")] = 90,
    reference_days: Annotated[
        int, typer.Option(min=7, max=3650, help="The period before it.")
    ] = 180,
    json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Report each model's live error, calibration and drift."""
    from duecast.cli.monitor_text import show_health
    from duecast.cli.stream import print_json
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar
    from duecast.inference.pointer import read_pointer
    from duecast.inference.triton import TritonClient, TritonPredictor
    from duecast.lifecycle import monitor as monitoring
    from duecast.lifecycle.live import known_now
    from duecast.lifecycle.score_check import sample_book
    from duecast.models.delay.info import DELAY
    from duecast.state.cassandra import CassandraStore

    settings = load_settings()
    with closing(CassandraStore(settings)) as store, closing(TritonClient(settings)) as triton:
        pointer, known = read_pointer(store, DELAY), known_now(settings, store)
        book = sample_book(store, Calendar(settings.zone), known.end_day)
        served = DELAY.versions_in(triton.ready_models())
        scorecards = {version: TritonPredictor(triton, version).scorecard for version in served}
    serving = pointer.serving if pointer else None
    health = monitoring.monitor(known, book, scorecards, serving, days, reference_days)
    (print_json if json else show_health)(health)
