"""`duecast score`."""

from datetime import date
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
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
    import polars as pl
    from msgspec.structs import asdict

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, date_of, day_number
    from duecast.engine.embedded import final_scores
    from duecast.inference.local import LocalPredictor
    from duecast.ledger.events import events_by_user
    from duecast.ledger.profiles import ledger_profiles
    from duecast.ledger.table import MONEY, days_before_last, span_of
    from duecast.ledger.users import with_attributes
    from duecast.ledger.write import write_csv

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
    first, last = span_of(ledger)
    day = day_number(as_of) if as_of else calendar.day(last)
    if day < calendar.day(first):
        raise DuecastError(f"the ledger starts on {date_of(calendar.day(first))}, after --as-of")
    if not as_of and (gap := days_before_last(ledger)):
        tell(
            f"the ledger's last date, {date_of(day)}, stands alone {gap} days after the rest, and "
            "every debt is aged to it: if it is mistyped, correct it or give --as-of"
        )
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
            "other_open_amounts": _listed(row.other_open_amounts),
            "other_credit_balances": _listed(row.other_credit_balances),
        }
        for row in final_scores(profiles, predictor, day, settings)
    ]
    if not rows:
        raise DuecastError(f"no transaction stood on {date_of(day)}")
    types = dict.fromkeys(("open_amount", "credit_balance"), MONEY)
    texts = dict.fromkeys(("other_open_amounts", "other_credit_balances"), pl.String())
    scores = pl.DataFrame(rows, schema_overrides={**types, **texts})
    write_csv(scores.with_columns(pl.col(pl.Float64).round(6)).sort("user_id"), out)
    typer.echo(f"Scored {len(rows):,} users as of {date_of(day)}: {out}")


def _listed(amounts: dict[str, Decimal]) -> str | None:
    return "; ".join(f"{name} {amount}" for name, amount in sorted(amounts.items())) or None
