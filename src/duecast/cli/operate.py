"""Commands for whoever runs the worker."""

from contextlib import closing
from typing import Annotated

import typer

from duecast.cli.stream import print_json

dead_letters = typer.Typer(help="List or replay refused records.")


@dead_letters.callback(invoke_without_command=True)
def list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_dead_letters()


@dead_letters.command("list")
def list_dead_letters() -> None:
    """Print each refused record as a JSON line. Keys and values are base64."""
    from duecast.config import load_settings
    from duecast.streams.dead_letters import read_dead_letters

    for letter in read_dead_letters(load_settings()):
        print_json(letter)


@dead_letters.command("replay")
def replay(ids: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None) -> None:
    """Send refused records back to their topics. Repeats are harmless."""
    from duecast.config import load_settings
    from duecast.streams.dead_letters import replay_dead_letters

    typer.echo(f"Replayed {replay_dead_letters(load_settings(), set(ids or ())):,} records.")


def export(user: str) -> None:
    """Print all that is stored of a user, as JSON."""
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar
    from duecast.queries.user_data import export_user
    from duecast.state.cassandra import CassandraStore

    settings = load_settings()
    with closing(CassandraStore(settings)) as store:
        print_json(export_user(store, user, Calendar(settings.zone)))


def erase(user: str) -> None:
    """Remove a user's stored data for good. A replay does not bring it back."""
    from duecast.config import load_settings
    from duecast.streams.admin import erase_user

    erase_user(load_settings(), user)
    typer.echo(f"Erased user {user!r}.")


def repartition(count: Annotated[int, typer.Argument(min=1, max=4096)]) -> None:
    """Give the input topics more partitions. Stop the workers first."""
    from duecast.config import load_settings
    from duecast.streams import admin

    admin.repartition(load_settings(), count)
    typer.echo(f"The input topics have {count} partitions. Start the workers.")
