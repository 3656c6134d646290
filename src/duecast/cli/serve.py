"""`duecast explain` and `duecast serve`."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from duecast.cli.options import date_option

StoreFile = Annotated[
    Path | None, typer.Option(help="An embedded store. Default: the real servers.")
]
ModelFolder = Annotated[Path | None, typer.Option(help="The model to use with --store.")]


def explain(
    user: str,
    store: StoreFile = None,
    model: ModelFolder = None,
    open_limit: Annotated[
        int, typer.Option("--open", min=0, max=1000, help="How many open transactions to show.")
    ] = 20,
    as_of: Annotated[date | None, date_option("A past day, from what was known then.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say why a user's score is what it is, and what repaying would do."""
    from duecast.cli.explanation_text import print_explanation
    from duecast.config import load_settings
    from duecast.queries.service import open_queries

    with open_queries(load_settings(), store, model) as queries:
        explanation = queries.explain(user, open_limit, as_of)
    if as_json:
        typer.echo(explanation.model_dump_json().encode())
    else:
        print_explanation(explanation)


def serve(
    store: StoreFile = None,
    model: ModelFolder = None,
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs DUECAST_API_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8400,
    published: Annotated[
        Path | None,
        typer.Option(
            help="The file that keeps published scores and warnings. Default: a temporary one "
            "or, with --store, published.sqlite beside it."
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option(help="Read the output topics, for the console's book and history.")
    ] = True,
) -> None:
    """Serve the HTTP API and the web console."""
    from duecast.api.server import run_server
    from duecast.config import load_settings
    from duecast.logs import configure_logs

    def announce(url: str) -> None:
        typer.echo(f"The console is at {url} and the API is described at {url}openapi.json")

    configure_logs()
    run_server(load_settings(), host, port, store, model, published, follow, announce)
