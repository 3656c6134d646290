from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import duecast
from duecast.cli.main import app
from duecast.core.calendar import day_number
from duecast.errors import DuecastError
from duecast.evaluation.cash import judge_cash
from duecast.ledger.simulate import simulate_book
from duecast.ledger.write import write_csv
from duecast.models.delay.heads import SPAN_ENDS
from duecast.portfolio.payment_times import log_survival
from tests.support.events import UTC_CALENDAR

LEDGER = """user_id,transaction_id,amount,currency,created_at,due_at,settled_at
early,1,100,EUR,2024-01-01,2024-03-01,2024-01-20
early,2,100,EUR,2024-06-25,2024-08-24,2024-07-15
late,3,400.25,EUR,2024-04-01,2024-05-01,
lost,4,1000,EUR,2023-01-01,2023-01-31,
=1+1<b>,5,70000,JPY,2024-06-01,2024-06-29,
"""


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger.csv").write_text(LEDGER)
    return tmp_path / "ledger.csv"


def test_the_book_on_a_day_in_each_currency(ledger, small_model, tmp_path):
    run("portfolio", ledger, "--model", small_model, "--as-of", "2024-06-30", "--out", tmp_path)
    aging, cash, worklist = (
        pl.read_csv(tmp_path / f"{name}.csv", try_parse_dates=True)
        for name in ("aging", "cash", "worklist")
    )
    assert aging["open_amount"].to_list() == [100, 0, 400.25, 0, 1000, 0, 70_000, 0, 0, 0]
    assert worklist["user_id"].to_list() == ["lost", "late", "early", "'=1+1<b>"]
    assert worklist.select("money_at_risk", "expected_loss").row(0) == (1000, 600)
    assert worklist["money_at_risk"][1] == 400.25 > worklist["expected_loss"][1] / 0.6 > 0
    euros = cash.filter(currency="EUR")
    assert euros["week_start"].to_list() == [
        date(2024, 7, 1) + timedelta(weeks=n) for n in range(13)
    ]
    assert 0 < euros["expected"].sum() <= 500.25
    assert (cash["low"] <= cash["high"]).all()
    page = (tmp_path / "report.html").read_text()
    assert "owed 1,500 EUR, of which 1,400 EUR was past due" in page
    assert "<b>" not in page


def test_what_came_later_changes_nothing(ledger, small_model, tmp_path):
    (tmp_path / "then.csv").write_text(LEDGER.replace("2024-07-15", ""))
    for name in ("ledger", "then"):
        run(
            "portfolio",
            tmp_path / f"{name}.csv",
            "--model",
            small_model,
            "--as-of",
            "2024-06-30",
            "--out",
            tmp_path / name,
        )
    for name in ("aging.csv", "cash.csv", "worklist.csv"):
        assert (tmp_path / "ledger" / name).read_text() == (tmp_path / "then" / name).read_text()


def test_a_book_with_nothing_owed(tmp_path, small_model):
    (tmp_path / "paid.csv").write_text("".join(LEDGER.splitlines(keepends=True)[:3]))
    assert "Nothing was owed" in run(
        "portfolio", tmp_path / "paid.csv", "--model", small_model, "--out", tmp_path
    )
    assert (tmp_path / "cash.csv").read_text() == "week_start,currency,expected,low,high\n"


def test_no_report_replaces_another_commands(ledger, small_model, tmp_path):
    for name in ("metrics.json", "report.html"):
        (tmp_path / name).write_text("a backtest's")
    with pytest.raises(DuecastError, match="a backtest's report"):
        run("portfolio", ledger, "--model", small_model, "--out", tmp_path)
    write_csv(simulate_book(100, seed=1), tmp_path / "book.csv")
    assert "segments.html" in run(
        "segment", tmp_path / "book.csv", "--model", small_model, "--out", tmp_path
    )
    assert (tmp_path / "report.html").read_text() == "a backtest's"


def test_early_payment_is_spread_from_creation_to_the_due_day():
    hazards = np.zeros((1, len(SPAN_ENDS)))
    hazards[0, [0, SPAN_ENDS.index(0)]] = 0.75, 0.5
    unpaid = np.exp(
        log_survival(hazards, np.array([54]), np.array([[-55.0, -35, -15, -1, 0, 500]]))
    )
    assert unpaid[0] == pytest.approx([1, 0.5, 0.25, 0.25, 0.125, 0.125])


def test_the_forecast_beats_both_rules_and_its_band_holds(model_folder):
    book = simulate_book(600, seed=8)
    last = day_number(book["created_at"].max().date())
    [judged] = judge_cash(book, model_folder, last - 240, last, last, UTC_CALENDAR).values()
    ours, *rules = judged["errors"].values()
    assert ours < min(rules)
    assert 0.7 <= judged["covered"] <= 0.9


def test_a_frame_is_scored_as_its_file_is(ledger, small_model, tmp_path):
    run(
        "score",
        ledger,
        "--model",
        small_model,
        "--as-of",
        "2024-06-30",
        "--out",
        tmp_path / "scores.csv",
    )
    given = {"model": small_model, "as_of": "2024-06-30"}
    from_path = duecast.score(ledger, **given)
    assert from_path["score"].to_list() == pl.read_csv(tmp_path / "scores.csv")["score"].to_list()
    assert_frame_equal(duecast.score(pl.read_csv(ledger, try_parse_dates=True), **given), from_path)
    for frame in (
        pd.read_csv(ledger, index_col="transaction_id"),
        pd.read_csv(ledger, parse_dates=[4, 5, 6]),
    ):
        scores = duecast.score(frame, **given)
        assert isinstance(scores, pd.DataFrame)
        assert scores["score"].tolist() == from_path["score"].to_list()
    paid = pd.DataFrame({"user_id": ["late"], "paid_at": [date(2024, 6, 1)], "amount": [400]})
    assert duecast.score(ledger, paid, **given).filter(user_id="late")["open_amount"].item() < 1


def test_the_documented_example_runs():
    import doctest
    from pathlib import Path

    page = Path(__file__).parents[2] / "docs/portfolio.md"
    result = doctest.testfile(
        str(page), module_relative=False, optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert result.attempted
    assert not result.failed
