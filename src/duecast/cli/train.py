"""`duecast train`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import date_option, reads_ledger

if TYPE_CHECKING:
    import polars as pl


@reads_ledger
def train(
    ledger: pl.DataFrame,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    until: Annotated[date | None, date_option("Use only what was known before this day.")] = None,
    variant: Annotated[
        str, typer.Option(help="Which model: default, paper, or one of the paper's baselines.")
    ] = "default",
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")
    ] = 0,
) -> None:
    """Train a delay model on a ledger."""
    from duecast.models.delay.variants import VARIANTS

    if variant not in VARIANTS:
        raise typer.BadParameter(f"choose from {', '.join(VARIANTS)}", param_hint="--variant")

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, day_number
    from duecast.ledger.events import events_by_user
    from duecast.models.delay.train import train_model

    calendar = Calendar(load_settings().zone)
    end = calendar.start(day_number(until)) if until else None
    info = train_model(events_by_user(ledger, end), end, calendar, out, VARIANTS[variant], seed)
    typer.echo(f"Wrote model {info.model_version} to {out}")
