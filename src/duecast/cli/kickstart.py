"""`duecast kickstart`, and the options for a users file."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import date_option, reads_ledger, refuse_to_replace
from duecast.errors import DuecastError

if TYPE_CHECKING:
    import polars as pl

    from duecast.ledger.users import Users

UsersId = Annotated[
    str | None, typer.Option(metavar="HEADER", help="The users file's header for user_id.")
]
UsersSheet = Annotated[str | None, typer.Option(help="The users workbook's sheet to read.")]
UsersEncoding = Annotated[str, typer.Option(help="The users file's encoding.")]


@reads_ledger
def kickstart(
    ledger: pl.DataFrame,
    sources: list[Path],
    users: Annotated[Path, typer.Option(help="A file with a row for each user.")],
    attribute: Annotated[
        list[str], typer.Option(help="A column of that file to form cohorts by. Can be repeated.")
    ],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    until: Annotated[
        date | None, date_option("Learn before this day, and test on later newcomers.")
    ] = None,
    users_id: UsersId = None,
    users_sheet: UsersSheet = None,
    users_encoding: UsersEncoding = "utf-8",
) -> None:
    """Learn where newcomers of each cohort should start, and test that against a flat 500."""
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, day_number
    from duecast.evaluation.debts import debts_of, require_payment_dates
    from duecast.evaluation.kickstart import FEWEST_IN_COHORT, first_delays, hold_out, learn
    from duecast.ledger.write import replace_file

    refuse_to_replace(out, sources)
    names = list(dict.fromkeys(attribute))
    known = users_of(ledger, users, names, out, users_id, users_sheet, users_encoding)
    require_payment_dates(ledger)
    debts = debts_of(ledger, Calendar(load_settings().zone))
    day = day_number(until) if until else None
    priors = learn(first_delays(debts, day), known, names)
    if not priors.cohorts:
        raise DuecastError(
            f"no cohort has {FEWEST_IN_COHORT} users to learn from: list broader attributes"
        )
    verdict = hold_out(debts, known, names, day)
    replace_file(out, lambda draft: draft.write_bytes(priors.to_json()))
    scores = [cohort.score for cohort in priors.cohorts]
    summary = f"Cohorts: {len(scores):,}, scoring {min(scores)} to {max(scores)}. Wrote {out}"
    typer.echo("\n".join([*verdict, summary]))


def users_of(
    ledger: pl.DataFrame,
    path: Path,
    attributes: list[str],
    out: Path,
    id_header: str | None,
    sheet: str | None,
    encoding: str,
) -> Users:
    from duecast.ledger.users import count_strangers, read_users

    users = read_users(path, attributes, id_header, sheet, encoding)
    if out.exists() and out.samefile(path):
        raise DuecastError("--out names the users file itself")
    if count := count_strangers(ledger, users):
        typer.echo(f"duecast: {path}: no row for {count:,} of the ledger's users", err=True)
    return users
