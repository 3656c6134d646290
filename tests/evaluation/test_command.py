import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from duecast.cli.main import app
from duecast.errors import DuecastError
from duecast.ledger.simulate import simulate_book
from tests.evaluation.books import CUTOFF, ledger_of, quick
from tests.support.models import training_of


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    variants = {name: quick(name) for name in ("default", "gru")}
    monkeypatch.setattr("duecast.models.delay.variants.VARIANTS", variants)

    def run(ledger, cutoff, *options, name="ledger.csv"):
        ledger.write_csv(tmp_path / name)
        arguments = [tmp_path / name, "--cutoff", cutoff, "--out", tmp_path, *options]
        result = CliRunner().invoke(app, ["backtest", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        metrics = json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
        headline = result.stdout.splitlines()[1]
        assert headline in (tmp_path / "report.html").read_text("utf-8")
        return headline, metrics

    return run


def test_the_figures_follow_from_the_predictions_file(backtest, tmp_path):
    book = simulate_book(50, seed=5).drop_nulls("settled_at")
    book = book.with_columns(user_id="=" + pl.col("user_id"))

    _, metrics = backtest(book, CUTOFF, "--ablations", "--seed", 3)

    predictions = pl.read_csv(tmp_path / "predictions.csv")
    tested = book.filter(pl.col("created_at").dt.date() >= CUTOFF)
    assert sorted(predictions["transaction_id"]) == sorted(tested["transaction_id"])
    assert predictions["user_id"].str.starts_with("'=").all()
    rows = tested.join(predictions, "transaction_id")
    delay = (rows["settled_at"].dt.date() - rows["due_at"].dt.date()).dt.total_days().clip(0, 180)
    measures = metrics["models"]["duecast"]["measures"]
    error = np.sqrt(((delay.log1p() - rows["expected_log_delay"]) ** 2).mean())
    assert measures["log_rmse"]["value"] == pytest.approx(error)
    assert measures["auc_5"]["value"] == pytest.approx(roc_auc_score(delay > 5, rows["p_late_5"]))
    assert list(metrics["models"]) == ["duecast", "moving-average", "boosted-trees", "gru"]
    training = training_of(tmp_path / "model")
    assert (metrics["format"], training.seed, training.until.date()) == (1, 3, CUTOFF)


def test_the_score_is_judged_on_what_followed(backtest, tmp_path):
    """Every third user pays 45 days late, and so passes 30 days in any 90."""
    rows = [
        (f"u{user}", day, day + 30, day + 30 + 45 * (user % 3 == 0))
        for user in range(60)
        for day in range(0, 480, 60)
    ]
    _, metrics = backtest(ledger_of(*rows), "2024-09-20")
    judged = metrics["delinquency"]
    over_30 = judged["by_days"]["30"]
    assert (judged["dates"], over_30["cases"], over_30["bad"]) == (3, 180, 60)
    assert {name: each["value"] for name, each in over_30["gini"].items()} == {
        "duecast": 1,
        "mean-past-delay": 1,
        "boosted-trees": 1,
    }
    assert judged["predicted"]["value"] == pytest.approx(1 / 3, abs=0.08)
    assert [band["observed"] for band in judged["bands"]] == [
        float(band["lowest_score"] < 500) for band in judged["bands"]
    ]
    assert "1.000 against 1.000 for mean past delay" in (tmp_path / "report.html").read_text(
        "utf-8"
    )


def test_one_user_who_is_never_late(backtest):
    ledger = ledger_of(*[("u", day, day + 5, day + 5) for day in range(0, 100, 10)])
    headline, metrics = backtest(ledger, "2024-02-15")
    assert "too few to name a winner" in headline
    assert metrics["models"]["duecast"]["measures"]["auc_5"]["value"] is None


def test_a_test_period_of_one_newcomer_with_nothing_due_yet(backtest):
    headline, metrics = backtest(ledger_of(("a", 0, 5, 5), ("b", 40, 70, None)), "2024-02-01")
    assert "too few to name a winner" in headline
    assert (metrics["tested"]["transactions"], metrics["tested"]["judged"]) == (1, 0)


def test_every_score_tied_and_every_transaction_late(backtest):
    rows = [(f"u{user}", day, 50, 95) for user in range(25) for day in (40, 41)]
    _, metrics = backtest(ledger_of(("a", 0, 5, 5), *rows), "2024-02-01")
    assert [each["count"] for each in metrics["score"]["deciles"]] == [25]
    assert metrics["score"]["correlation"]["delay"]["value"] is None


@pytest.mark.parametrize(
    ("cutoff", "name", "sentence"),
    [
        ("2024-01-01", "ledger.csv", "run from 2024-01-01 to 2024-02-10"),
        ("2024-02-11", "ledger.csv", "run from 2024-01-01 to 2024-02-10"),
        ("2024-02-01", "predictions.csv", "is what was read"),
    ],
)
def test_what_cannot_be_tested_is_refused(backtest, cutoff, name, sentence):
    with pytest.raises(DuecastError, match=sentence):
        backtest(ledger_of(("a", 0, 5, 5), ("a", 40, 70, 70)), cutoff, name=name)
