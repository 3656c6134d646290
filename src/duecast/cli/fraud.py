"""`duecast fraud`."""

from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import date_option, reads_payments
from duecast.errors import DuecastError

if TYPE_CHECKING:
    import polars as pl

    from duecast.models.fraud.train import Plan

app = typer.Typer(help="Fraud and chargeback risk of payments.", no_args_is_help=True)

Until = Annotated[date | None, date_option("Use only what was known before this day.")]
LabelDelay = Annotated[
    float,
    typer.Option(metavar="DAYS", min=0, max=730, help="How long a fraud takes to be reported."),
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="An attribute to read, up to five. By default, all."),
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")
]


@app.command()
@reads_payments
def pretrain(
    payments: pl.DataFrame,
    out: Annotated[Path, typer.Option(metavar="ENCODER", help="The file to write.")],
    until: Until = None,
    attribute: Attributes = None,
    seed: Seed = 0,
) -> None:
    """Pretrain a history encoder. For a file with no labels, add `--column is_fraud=`."""
    from duecast.models.fraud.train import (
        TOO_FEW_HISTORIES,
        load_encoder,
        pretrain_encoder,
        save_encoder,
    )

    if out.exists():
        try:
            load_encoder(out)
        except DuecastError:
            raise DuecastError(f"{out} exists and is not an encoder: name a new file") from None
    encoder = pretrain_encoder(payments, _plan(payments, attribute, until, 0, seed))
    if encoder is None:
        raise DuecastError(f"there is too little history to pretrain on: {TOO_FEW_HISTORIES}")
    save_encoder(encoder, out)
    typer.echo(f"Wrote the encoder to {out}")


@app.command()
@reads_payments
def train(
    payments: pl.DataFrame,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    label_delay: LabelDelay,
    encoder: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From `pretrain`. By default, pretrain on PAYMENTS."),
    ] = None,
    until: Until = None,
    attribute: Attributes = None,
    seed: Seed = 0,
) -> None:
    """Train one business's fraud model."""
    from duecast.models.fraud.train import load_encoder, train_fraud_model

    plan = _plan(payments, attribute, until, label_delay, seed)
    info = train_fraud_model(payments, plan, out, load_encoder(encoder) if encoder else None)
    typer.echo(f"Wrote fraud model {info.model_version} to {out}")


@app.command()
@reads_payments
def backtest(
    payments: pl.DataFrame,
    sources: list[Path],
    cutoff: Annotated[date, date_option("Train before this day and test from it on.")],
    label_delay: LabelDelay,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    budget: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of payments to warn of.")
    ] = 0.005,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Also train the paper's 24 comparison models.")
    ] = False,
    jobs: Annotated[int, typer.Option(min=1, max=64, help="Processes to run at once.")] = 1,
    attribute: Attributes = None,
    seed: Seed = 0,
) -> None:
    """Test the fraud model on past payments, beside boosted trees, and write a report."""
    import msgspec

    from duecast.cli.backtest import result_files
    from duecast.evaluation.fraud.backtest import PRODUCT, measure, predict
    from duecast.evaluation.reports.fraud import fraud_page, verdict
    from duecast.ledger.write import write_csv
    from duecast.models.fraud.budget import check_budget

    predictions_file, metrics_file, report_file = result_files(out, sources)
    check_budget(budget)
    plan = _plan(payments, attribute, cutoff, label_delay, seed)
    predictions = predict(payments, plan, out / "model", ablations, jobs)
    rows = predictions.tested.select("transaction_id", fraud_score=predictions.scores[PRODUCT])
    write_csv(rows, predictions_file)
    metrics = measure(predictions, plan, budget)
    metrics_file.write_bytes(msgspec.json.format(msgspec.json.encode(metrics)) + b"\n")
    report_file.write_text(
        fraud_page(metrics, predictions, sources[0].name), "utf-8", errors="replace"
    )
    typer.echo("\n".join([*verdict(metrics), f"Report: {report_file}"]))


def _plan(
    payments: pl.DataFrame,
    attributes: list[str] | None,
    until: date | None,
    label_delay_days: float,
    seed: int,
) -> Plan:
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar, day_number
    from duecast.models.fraud.examples import choose_fields
    from duecast.models.fraud.train import Plan

    if not label_delay_days >= 0:
        raise DuecastError("--label-delay must be a number of days")
    zone = load_settings().zone
    end = Calendar(zone).start(day_number(until)).astimezone(zone) if until else None
    fields = choose_fields(payments, attributes or ())
    return Plan(fields, end, timedelta(label_delay_days), seed=seed)
