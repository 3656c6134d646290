"""`duecast model`: which models Triton serves."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from duecast.inference.pointer import Pointer
    from duecast.lifecycle.models import Models

app = typer.Typer(help="List, export, shadow, promote and roll back models.", no_args_is_help=True)

Backend = Annotated[
    Literal["python", "libtorch", "libtorch-fp16"],
    typer.Option(help="python for the local stack, the others for NVIDIA's container."),
]
Repository = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where to place a folder. Default: the local stack's."),
]
_MODEL_HELP = "A model folder, or a version in Triton's repository."


@app.command("list")
def list_models(
    json: Annotated[bool, typer.Option("--json", help="One JSON line a model.")] = False,
) -> None:
    """Show the models that Triton has, and what each is used for."""
    from duecast.cli.stream import print_json

    with _models() as models:
        for each in models.listed():
            if json:
                print_json(each)
            else:
                state = "loaded" if each.loaded else "not loaded"
                typer.echo(f"{each.version}  {each.role or 'unused':8}  {state}")


@app.command()
def shadow(
    model: Annotated[str | None, typer.Argument(help=_MODEL_HELP)] = None,
    off: Annotated[bool, typer.Option("--off", help="Stop the shadow model.")] = False,
    repository: Repository = None,
    backend: Backend = "python",
) -> None:
    """Let a model predict new transactions beside the serving one. It affects no score."""
    if bool(model) == off:
        raise typer.BadParameter("give either a model or --off")
    with _models(repository, backend) as models:
        _tell(models.shadow(model))


@app.command()
def promote(
    model: Annotated[str, typer.Argument(help=_MODEL_HELP)],
    repository: Repository = None,
    backend: Backend = "python",
    force: Annotated[bool, typer.Option("--force", help="Even if its score is worse.")] = False,
) -> None:
    """Serve a delay or fraud model. Workers switch within a second, with no restart."""
    with _models(repository, backend) as models:
        _tell(models.promote(model, force))


@app.command()
def rollback(
    fraud: Annotated[bool, typer.Option("--fraud", help="The fraud model.")] = False,
) -> None:
    """Serve the previous model again."""
    from duecast.models.kinds import KINDS

    with _models() as models:
        _tell(models.rollback(KINDS["fraud" if fraud else "delay"]))


@app.command()
def export(
    model: Annotated[Path, typer.Argument(help="A model folder.")],
    repository: Annotated[Path, typer.Option(metavar="DIR", help="Triton's model repository.")],
    backend: Backend = "python",
) -> None:
    """Copy a model into a Triton model repository."""
    from duecast.inference.repository import add_to_repository

    typer.echo(f"Wrote {repository / add_to_repository(model, repository, backend)}")


def _models(
    repository: Path | None = None, backend: Backend = "python"
) -> AbstractContextManager[Models]:
    from duecast.config import load_settings
    from duecast.lifecycle.models import open_models

    return open_models(load_settings(), repository, backend)


def _tell(pointer: Pointer | None) -> None:
    if pointer is None:
        typer.echo("No fraud model is serving.")
        return
    previous, shadow = pointer.previous or "none", pointer.shadow or "none"
    typer.echo(f"Serving: {pointer.serving}. Previous: {previous}. Shadow: {shadow}.")
