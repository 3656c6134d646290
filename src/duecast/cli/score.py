"""`duecast score`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.kickstart import UsersEncoding, UsersId, UsersSheet, users_of
from duecast.cli.options import date_option, reads_ledger, refuse_to_replace, tell
from duecast.errors import DuecastError

if TYPE_CHECKING:
    import polars as pl


@reads_ledger
def score(
    ledger: pl.DataFrame,
    sources: list[Path],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    model: Annotated[Path | None, typer.Option(help="Default: train one first.")] = None,
    as_of: Annotated[date | None, date_option("Default: the ledger's last date.")] = None,
    users: Annotated[
        Path | None, typer.Option(help="Users' attributes, for DUECAST_KICKSTART's priors.")
    ] = None,
    users_id: UsersId = None,
    users_sheet: UsersSheet = None,
    users_encoding: UsersEncoding = "utf-8",
) -> None:
    """Score each user at the end of a day, with no servers."""
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, date_of
    from duecast.ledger.write import write_csv
    from duecast.queries.ledger_scores import day_asked, model_for, scores_of

    refuse_to_replace(out, sources)
    settings = load_settings()
    known = {}
    if users and settings.priors:
        names = settings.priors.attributes
        known = users_of(ledger, users, names, out, users_id, users_sheet, users_encoding)
    elif users:
        raise DuecastError("--users needs DUECAST_KICKSTART to name a file of priors")
    elif settings.priors:
        typer.echo("duecast: with no --users, DUECAST_KICKSTART's priors are not used", err=True)
    calendar = Calendar(settings.zone)
    day = day_asked(ledger, as_of, calendar, tell)
    with model_for(ledger, day, model, calendar) as folder:
        scores = scores_of(ledger, day, folder, settings, known)
    write_csv(scores, out)
    typer.echo(f"Scored {len(scores):,} users as of {date_of(day)}: {out}")
