import json
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from duecast.cli.fraud import app
from duecast.errors import DuecastError
from duecast.evaluation.fraud import ablations
from duecast.evaluation.fraud.backtest import caught_at
from duecast.evaluation.resampling import Sample
from duecast.ledger.simulate_payments import simulate_payments
from duecast.models.folder import TRAINING_FILE, read_info, read_json
from duecast.models.fraud import train
from duecast.models.fraud.config import EncoderConfig
from duecast.models.fraud.info import FRAUD, FraudTraining
from tests.support.fraud import QUICK

PAYMENTS = simulate_payments(150, days=20, seed=4).drop("due_at", "settled_at", "credit_limit")


@pytest.fixture(autouse=True)
def brief_training(monkeypatch, tmp_path):
    config = replace(
        QUICK, encoder=EncoderConfig(histories=100, updates=3), updates=4, head_updates=4
    )
    monkeypatch.setattr(train, "Plan", partial(train.Plan, config=config))
    monkeypatch.setattr(ablations, "SEEDS", 2)
    monkeypatch.chdir(tmp_path)
    PAYMENTS.rename({"device": "<b>device"}).write_csv("payments.csv")


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_backtest_writes_what_it_measured(tmp_path):
    said = run("backtest payments.csv --cutoff 2025-01-15 --label-delay 1 --out out --ablations")
    predictions = pl.read_csv("out/predictions.csv")
    tested = PAYMENTS.filter(pl.col("created_at").dt.day() >= 15)
    assert predictions.columns == ["transaction_id", "fraud_score"]
    assert predictions["transaction_id"].equals(tested["transaction_id"])

    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    precision = average_precision_score(tested["is_fraud"], predictions["fraud_score"])
    assert metrics["models"]["duecast"]["average_precision"]["value"] == pytest.approx(precision)
    assert metrics["models"]["trees"]["average_precision"]["value"] > 0.3
    assert [(row["method"], row["label_share"]) for row in metrics["ablations"]] == [
        (method, share) for method in ablations.METHODS for share in (0.1, 1)
    ]
    page = (tmp_path / "out/report.html").read_text()
    assert f"{precision:.3f}" in said
    assert all(text in page for text in (f"{precision:.3f}", "&lt;b&gt;device", "are simulated"))


def test_a_test_period_without_fraud_is_said_to_be_so():
    early = pl.col("created_at").dt.day() < 15
    PAYMENTS.with_columns(pl.col("is_fraud") & early).write_csv("payments.csv")
    said = run("backtest payments.csv --cutoff 2025-01-15 --label-delay 1 --out out")
    assert "nothing to measure" in said


def test_an_encoder_pretrained_on_unlabelled_payments_serves_another_business(tmp_path):
    PAYMENTS.drop("is_fraud", "terminal").write_csv("unlabelled.csv")
    run("pretrain unlabelled.csv --column is_fraud= --out encoder")
    run("train payments.csv --encoder encoder --label-delay 1 --attribute terminal --out model")
    assert read_info(tmp_path / "model", FRAUD).fields == ("terminal",)
    assert read_json(tmp_path / "model", TRAINING_FILE, FraudTraining).pretrained


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backtest payments.csv --cutoff 2026-01-01 --label-delay 1 --out out", "choose a cutoff"),
        ("backtest payments.csv --cutoff 2025-01-15 --label-delay 30 --out out", "only 0 frauds"),
        ("backtest payments.csv --cutoff 2025-01-15 --label-delay 1 --budget 5 --out o", "share"),
        ("train payments.csv --label-delay 1 --encoder payments.csv --out m", "not an encoder"),
        ("train payments.csv --label-delay 1 --out .", "other than a model"),
        ("pretrain payments.csv --out payments.csv", "exists and is not an encoder"),
        ("pretrain payments.csv --until 2024-01-01 --out encoder", "too little history"),
    ],
)
def test_mistakes_get_a_sentence(line, message):
    with pytest.raises(DuecastError, match=message):
        run(line)


def test_ties_share_the_budget():
    assert caught_at(0.4, np.array([3, 2, 2, 1, 0])).tolist() == [1, 0.5, 0.5, 0, 0]


def test_average_precision_agrees_with_scikit_learn_on_ties():
    rng = np.random.default_rng(0)
    bad, risk = rng.random(500) < 0.2, rng.integers(9, size=500)
    figure = Sample(pl.Series(np.arange(500) % 50), 0).average_precision(bad, risk).estimate()
    assert figure.low < figure.value == pytest.approx(average_precision_score(bad, risk))
