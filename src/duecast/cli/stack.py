"""`duecast stack`: the local servers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from duecast.deploy.stack import Stack

app = typer.Typer(
    help="Run real Kafka, Cassandra and Triton on loopback, without Docker.", no_args_is_help=True
)


@app.command()
def up(
    model: Annotated[
        Path | None, typer.Option(help="A model folder to serve. Default: those served before.")
    ] = None,
) -> None:
    """Start the servers in the background and serve a model."""
    typer.echo("Starting Kafka, Cassandra and Triton (the first start downloads them).", err=True)
    _stack().up(model)
    status()


@app.command()
def down(
    wipe: Annotated[
        bool, typer.Option("--wipe", help="Also delete all topics, accounts and logs.")
    ] = False,
) -> None:
    """Stop the servers."""
    stack = _stack()
    stack.down(wipe)
    typer.echo("Stopped and wiped." if wipe else f"Stopped. The data stays in {stack.home}.")


@app.command()
def status() -> None:
    """Show which servers are up. Exits with 1 unless all are."""
    servers = _stack().status()
    for server in servers:
        if server.pid:
            state = "up" if server.listening else "starting"
            typer.echo(f"{server.name:10} {state} at {server.address}, pid {server.pid}")
        else:
            typer.echo(f"{server.name:10} down")
    if not all(server.listening for server in servers):
        raise typer.Exit(1)


def _stack() -> Stack:
    from duecast.deploy.stack import Stack, default_home

    return Stack(default_home())
