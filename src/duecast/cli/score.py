"""`duecast score`."""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.kickstart import UsersEncoding, UsersId, UsersSheet, users_of
from duecast.cli.options import date_option, reads_ledger
from duecast.errors import DuecastError

if TYPE_CHECKING:
    import polars as pl


@reads_ledger
def score(
    ledger: pl.DataFrame,
    source: Path,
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
    import polars as pl
    from msgspec.structs import asdict

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, date_of, day_number
    from duecast.engine.embedded import final_scores
    from duecast.inference.local import LocalPredictor
    from duecast.ledger.events import events_by_user
    from duecast.ledger.profiles import ledger_profiles
    from duecast.ledger.users import with_attributes
    from duecast.ledger.write import write_csv

    if out.exists() and out.samefile(source):
        raise DuecastError("--out names the ledger itself")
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
    first, last = ledger.select(
        pl.min("created_at").alias("first"), pl.max_horizontal("created_at", "settled_at").max()
    ).row(0)
    day = day_number(as_of) if as_of else calendar.day(last)
    if day < calendar.day(first):
        raise DuecastError(f"the ledger starts on {date_of(calendar.day(first))}, after --as-of")
    end = calendar.start(day + 1)

    with TemporaryDirectory() as scratch:
        if model is None:
            from duecast.models.delay.train import train_model

            model = Path(scratch, "model")
            train_model(events_by_user(ledger, end), end, calendar, model)
        predictor = LocalPredictor(model)
    profiles = with_attributes(ledger_profiles(ledger, end, calendar), known)
    rows = [
        asdict(row)
        | {
            "reasons": " ".join(f"{each.text} (-{each.points})" for each in row.reasons),
            "other_open_amounts": "; ".join(
                f"{currency} {amount}"
                for currency, amount in sorted(row.other_open_amounts.items())
            )
            or None,
        }
        for row in final_scores(profiles, predictor, day, settings)
    ]
    scores = pl.DataFrame(
        rows, schema_overrides={"open_amount": pl.Decimal(38, 4), "other_open_amounts": pl.String}
    )
    write_csv(scores.with_columns(pl.col(pl.Float64).round(6)).sort("user_id"), out)
    typer.echo(f"Scored {len(rows):,} users as of {date_of(day)}: {out}")
