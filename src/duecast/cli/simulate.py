"""`duecast simulate`."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from duecast.cli.options import date_option


def simulate(
    out: Annotated[Path, typer.Option(help="The ledger to write, .csv or .parquet.")],
    users: Annotated[int, typer.Option(min=1, help="How many users the book has.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same book.")] = 0,
    shift: Annotated[
        date | None, date_option("Change how users behave from this day, to try drift checks.")
    ] = None,
) -> None:
    """Write a simulated ledger of two years."""
    from duecast.ledger.simulate import simulate_book
    from duecast.ledger.write import write_csv, write_parquet

    write = {".csv": write_csv, ".parquet": write_parquet}.get(out.suffix.lower())
    if write is None:
        raise typer.BadParameter("the name must end in .csv or .parquet", param_hint="--out")
    book = simulate_book(users, seed, shift=shift)
    write(book, out)
    typer.echo(f"Wrote a simulated book of {users:,} users and {len(book):,} transactions to {out}")
