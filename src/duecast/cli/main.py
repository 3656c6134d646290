"""The `duecast` command. Each command imports what it needs when it runs, so help is instant."""

import gc
import logging
import os
import sys

import typer

from duecast.cli import (
    backtest,
    check,
    demo,
    fraud,
    kickstart,
    models,
    operate,
    portfolio,
    publish,
    retrain,
    score,
    segment,
    serve,
    simulate,
    stack,
    stream,
    train,
)
from duecast.errors import DuecastError

app = typer.Typer(
    help="Streaming credit-risk scores and early warnings.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    check.check,
    score.score,
    portfolio.portfolio,
    train.train,
    retrain.retrain,
    retrain.monitor,
    backtest.backtest,
    kickstart.kickstart,
    segment.segment,
    simulate.simulate,
    publish.publish,
    stream.worker,
    stream.tail,
    serve.explain,
    serve.serve,
    operate.export,
    operate.erase,
    operate.repartition,
    operate.rebuild,
    operate.rebind,
):
    app.command()(command)
app.add_typer(stack.app, name="stack")
app.add_typer(fraud.app, name="fraud")
app.add_typer(models.app, name="model")
app.add_typer(operate.dead_letters, name="dead-letters")


def main() -> None:
    # Libraries log their retries at length. Only the worker wants a log; the rest get one sentence.
    logging.getLogger().addHandler(logging.NullHandler())
    gc.set_threshold(50_000)  # by default a tenth of a large job goes to looking for cycles
    os.environ.setdefault(
        "OPENBLAS_NUM_THREADS", "1"
    )  # our matrices are small, and more would spin
    try:
        app()
    except (DuecastError, OSError) as error:
        sys.exit(f"duecast: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"duecast: this command needs {error.name}: install duecast with its dependencies")
