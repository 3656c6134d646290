"""`duecast check`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import date_option, reads_export, refuse_to_replace

if TYPE_CHECKING:
    from duecast.ledger.read import Reading


@reads_export(tell_account=False)
def check(
    reading: Reading,
    as_of: Annotated[date | None, date_option("Default: the ledger's last date.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A CSV file to write, with a row a debt.")
    ] = None,
) -> None:
    """Show how a ledger is understood: its columns, what is left out, and its totals."""
    import polars as pl

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, date_of, day_number
    from duecast.ledger.settlements import settlements_of
    from duecast.ledger.summary import whole_account
    from duecast.ledger.table import ROW_ORDER, SCHEMA, TIME_COLUMNS, span_of
    from duecast.ledger.write import write_csv

    calendar = Calendar(load_settings().zone)
    day = day_number(as_of) if as_of else calendar.day(span_of(reading.ledger)[1])
    settlements = settlements_of(reading.ledger, calendar.start(day + 1), calendar)
    typer.echo("\n".join([*whole_account(reading, settlements), f"As of {date_of(day)}"]))
    if out:
        refuse_to_replace(out, [file.path for file in reading.files])
        times = pl.col(TIME_COLUMNS).dt.convert_time_zone(calendar.zone.key)
        debts = settlements.debts.sort(ROW_ORDER).select(*SCHEMA, "open_amount").with_columns(times)
        if debts.select(pl.all_horizontal((times == times.dt.truncate("1d")).all())).item():
            debts = debts.with_columns(times.dt.date())
        write_csv(debts, out)
