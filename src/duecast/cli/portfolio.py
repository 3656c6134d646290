"""`duecast portfolio`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.backtest import result_files
from duecast.cli.options import date_option, reads_ledger, tell

if TYPE_CHECKING:
    import polars as pl

FILES = ("aging.csv", "cash.csv", "worklist.csv", "report.html")


@reads_ledger
def portfolio(
    ledger: pl.DataFrame,
    sources: list[Path],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    model: Annotated[Path | None, typer.Option(help="Default: train one first.")] = None,
    as_of: Annotated[date | None, date_option("Default: the ledger's last date.")] = None,
) -> None:
    """Show the book in money: aging, expected loss, 13 weeks of cash, and whom to call."""
    *tables, report_file = result_files(out, sources, FILES)

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, date_of
    from duecast.evaluation.reports.portfolio import portfolio_page, summary
    from duecast.ledger.write import replace_file, write_csv
    from duecast.portfolio.tables import portfolio_of
    from duecast.queries.ledger_scores import day_asked, model_for, scores_of

    settings = load_settings()
    calendar, loss_share = Calendar(settings.zone), settings.credit_policy.loss_given_default
    day = day_asked(ledger, as_of, calendar, tell)
    with model_for(ledger, day, model, calendar) as folder:
        scores = scores_of(ledger, day, folder, settings)
        book = portfolio_of(ledger, day, folder, scores, settings)
    page = portfolio_page(
        book, date_of(day), sources[0].name, scores["model_version"][0], loss_share
    )
    for table, file in zip((book.aging, book.cash, book.worklist), tables, strict=True):
        write_csv(table, file)
    replace_file(report_file, lambda draft: draft.write_text(page, "utf-8", errors="replace"))
    typer.echo("\n".join([*summary(book, date_of(day)), f"Report: {report_file}"]))
