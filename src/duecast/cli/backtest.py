"""`duecast backtest`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import date_option, reads_ledger, refuse_to_replace
from duecast.errors import DuecastError

if TYPE_CHECKING:
    import polars as pl

REPORT = "report.html"
FILES = ("predictions.csv", "metrics.json", REPORT)
BASELINE_FILES = ("predictions-moving-average.csv", "predictions-boosted-trees.csv")
_OWNERS = {"metrics.json": "a backtest's", "cash.csv": "a portfolio's"}


def result_files(out: Path, sources: list[Path], names: tuple[str, ...] = FILES) -> list[Path]:
    files = [out / name for name in names]
    if out.exists() and not out.is_dir():
        raise DuecastError(f"{out} is a file: --out names a folder")
    if REPORT in names and (out / REPORT).exists() and (owner := _other_owner(out, names)):
        raise DuecastError(
            f"{out / REPORT} is {owner} report, and would be replaced: name another --out"
        )
    for file in files:
        refuse_to_replace(file, sources)
    return files


def _other_owner(out: Path, names: tuple[str, ...]) -> str | None:
    return next(
        (who for name, who in _OWNERS.items() if name not in names and (out / name).exists()), None
    )


def report_name(out: Path, fallback: str) -> str:
    """For a report that may share its folder with another."""
    return fallback if _other_owner(out, ()) else REPORT


@reads_ledger
def backtest(
    ledger: pl.DataFrame,
    sources: list[Path],
    cutoff: Annotated[date, date_option("Train before this day and test from it on.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Also train the paper's model and its baselines.")
    ] = False,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same figures.")
    ] = 0,
) -> None:
    """Test the model on a ledger's past, beside boosted trees, and write a report."""
    *baseline_files, predictions_file, metrics_file, report_file = result_files(
        out, sources, (*BASELINE_FILES, *FILES)
    )

    import msgspec

    from duecast.config import load_settings
    from duecast.core.calendar import day_number
    from duecast.evaluation.backtest import Plan, measure, predict
    from duecast.evaluation.baselines import AVERAGE, PRODUCT, TREES
    from duecast.evaluation.replay import PREDICTED
    from duecast.evaluation.reports.backtest import backtest_page
    from duecast.evaluation.reports.verdict import verdict
    from duecast.ledger.write import write_csv
    from duecast.models.delay.variants import VARIANTS

    others = {name: config for name, config in VARIANTS.items() if ablations and name != "default"}
    plan = Plan(day_number(cutoff), load_settings(), VARIANTS["default"], others, seed)
    predictions = predict(ledger, plan, out / "model")
    columns = ("transaction_id", "user_id", *PREDICTED, "score_before")
    write_csv(predictions.models[PRODUCT].select(columns), predictions_file)
    for name, file in zip((AVERAGE, TREES), baseline_files, strict=True):
        write_csv(predictions.models[name].select(columns[:-1]), file)
    metrics = measure(predictions, plan)
    metrics_file.write_bytes(msgspec.json.format(msgspec.json.encode(metrics)) + b"\n")
    report_file.write_text(backtest_page(metrics, sources[0].name), "utf-8", errors="replace")
    typer.echo("\n".join([*verdict(metrics), f"Report: {report_file}"]))
