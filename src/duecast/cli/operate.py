"""Commands for whoever runs the worker."""

from contextlib import closing
from typing import Annotated

import typer

from duecast.cli.stream import print_json

dead_letters = typer.Typer(help="List, replay or dismiss refused records.")


@dead_letters.callback(invoke_without_command=True)
def list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_dead_letters()


@dead_letters.command("list")
def list_dead_letters() -> None:
    """Print each open dead letter as a JSON line. Keys and values are base64."""
    from duecast.config import load_settings
    from duecast.streams.dead_letters import open_letters

    for letter in open_letters(load_settings()):
        print_json(letter)


Ids = Annotated[list[str] | None, typer.Argument(help="Of dead letters.")]
User = Annotated[str | None, typer.Option(help="Only this user's.")]


@dead_letters.command("replay")
def replay(ids: Ids = None, user: User = None) -> None:
    """Send refused records back to their topics: by default, all. Repeats are harmless."""
    from duecast.config import load_settings
    from duecast.streams.dead_letters import close_letters

    count = close_letters(load_settings(), set(ids or ()), user, replay=True)
    typer.echo(f"Replayed {count:,} records.")


@dead_letters.command("dismiss")
def dismiss(
    ids: Ids = None,
    user: User = None,
    everything: Annotated[bool, typer.Option("--all", help="Every open one.")] = False,
) -> None:
    """Say that refused records do not matter, so that their users are complete without them."""
    from duecast.config import load_settings
    from duecast.streams.dead_letters import close_letters

    if not (ids or user or everything):
        raise typer.BadParameter("give ids, --user or --all")
    count = close_letters(load_settings(), set(ids or ()), user, replay=False)
    typer.echo(f"Dismissed {count:,} records.")


def export(user: str) -> None:
    """Print all that is stored of a user, as JSON."""
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar
    from duecast.queries.user_data import export_user
    from duecast.state.cassandra import CassandraStore
    from duecast.state.decisions import CassandraDecisions

    settings = load_settings()
    with closing(CassandraStore(settings)) as store:
        decisions = CassandraDecisions(store).everything(user)
        print_json(export_user(store, user, Calendar(settings.zone), decisions))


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


def rebuild(
    accept_loss: Annotated[
        bool,
        typer.Option("--accept-loss", help="Even if the topics have lost their oldest records."),
    ] = False,
) -> None:
    """Make the accounts again from the topics, in an empty keyspace. Stop the workers first."""
    from duecast.config import load_settings
    from duecast.logs import configure_logs
    from duecast.streams.admin import rebinding
    from duecast.streams.worker import run_worker

    configure_logs()
    with rebinding(settings := load_settings()) as binder:
        binder.rebuild(accept_loss)
    run_worker(settings, replay=False, drain=True)
    typer.echo("The accounts are rebuilt. Start the workers.")


def rebind() -> None:
    """Keep the accounts, and read on with this group and these topics. Stop the workers first."""
    from duecast.config import load_settings
    from duecast.streams.admin import rebinding

    with rebinding(load_settings()) as binder:
        binder.rebind()
    typer.echo("Start the workers, and send again any events that were lost unread.")
