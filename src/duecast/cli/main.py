"""The `duecast` command. Each command imports what it needs when it runs, so help is instant."""

import sys

import typer

from duecast.errors import DuecastError

app = typer.Typer(
    help="Streaming credit-risk scores and early warnings.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except (DuecastError, OSError) as error:
        sys.exit(f"duecast: {error}")
