"""`duecast model`: which models Triton serves."""

from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer(help="List, export, shadow, promote and roll back models.", no_args_is_help=True)

Backend = Annotated[
    Literal["python", "libtorch"],
    typer.Option(help="python for the local stack, libtorch for NVIDIA's container."),
]


@app.command()
def export(
    model: Annotated[Path, typer.Argument(help="A model folder.")],
    repository: Annotated[Path, typer.Option(metavar="DIR", help="Triton's model repository.")],
    backend: Backend = "python",
) -> None:
    """Copy a model into a Triton model repository."""
    from duecast.lifecycle.export import export_model

    typer.echo(f"Wrote {repository / export_model(model, repository, backend)}")
