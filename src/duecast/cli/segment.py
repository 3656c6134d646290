"""`duecast segment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import reads_ledger

if TYPE_CHECKING:
    import polars as pl


@reads_ledger
def segment(
    ledger: pl.DataFrame,
    sources: list[Path],
    model: Annotated[Path, typer.Option(help="The model whose hidden states describe users.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    segments: Annotated[int, typer.Option(min=2, max=20, help="How many to form.")] = 6,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same segments.")
    ] = 0,
) -> None:
    """Group users who behave alike, and write a report."""
    from duecast.cli.backtest import report_name, result_files

    members_file, report_file = result_files(
        out, sources, ("segments.csv", report_name(out, "segments.html"))
    )

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar
    from duecast.evaluation.reports.page import counted
    from duecast.evaluation.reports.segments import segments_page
    from duecast.evaluation.segments import find_segments
    from duecast.ledger.write import replace_file, write_csv

    found = find_segments(ledger, model, Calendar(load_settings().zone), segments, seed)
    page = segments_page(found, sources[0].name)
    write_csv(found.members, members_file)
    replace_file(report_file, lambda draft: draft.write_text(page, "utf-8", errors="replace"))
    users, formed = counted(len(found.members), "user"), counted(len(found.behaviour), "segment")
    typer.echo(f"Sorted {users} into {formed}. Report: {report_file}")
