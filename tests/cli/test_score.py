import csv
import subprocess
import sys

import polars as pl
import pytest

from duecast.ledger.simulate import simulate_book
from duecast.ledger.write import write_csv
from tests.support.servers import DUECAST

LEDGER = """user_id,created_at,due_at,settled_at,amount,credit_limit
007,2024-01-01,2024-01-31,2024-01-20,100,1000
007,2024-02-01,2024-03-01,2024-04-10,450,1000
=cmd(),2024-03-05,2024-04-04,,10,1000
later,2024-04-01,2024-05-01,,10,1000
"""
CONTRACT = """user_id score potential_risk actual_risk p_late_30 open_amount days_past_due status
thin_file reasons model_version"""


def duecast(*arguments):
    return subprocess.run([DUECAST, *map(str, arguments)], capture_output=True, text=True)


def scores(ledger, *options):
    out = ledger.with_name("scores.csv")
    done = duecast("score", ledger, "--out", out, *options)
    assert done.returncode == 0, done.stderr
    with out.open() as file:
        return {row["user_id"]: row for row in csv.DictReader(file)}


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger.csv").write_text(LEDGER)
    return tmp_path / "ledger.csv"


def test_as_of_sees_only_what_had_happened_by_the_end_of_that_day(ledger, small_model):
    rows = scores(ledger, "--model", small_model, "--as-of", "2024-03-11")
    assert rows.keys() == {"007", "'=cmd()"}
    late = rows["007"]
    assert late.keys() >= set(CONTRACT.split())
    assert (late["status"], late["days_past_due"], float(late["open_amount"])) == (
        "overdue",
        "10",
        450,
    )
    assert float(late["actual_risk"]) == pytest.approx(0.45 * 10 / 180)
    assert "10 days past due" in late["reasons"]
    assert (rows["'=cmd()"]["trust_scf_score"], rows["'=cmd()"]["thin_file"]) == ("500", "true")


def test_what_is_owed_in_other_currencies_is_shown(tmp_path, small_model):
    (tmp_path / "ledger.csv").write_text(
        "user_id,created_at,amount,currency\n"
        "a,2024-01-01,5,USD\na,2024-01-02,1000000,EUR\na,2024-01-02,7.5,CHF\nb,2024-01-02,5,EUR\n"
    )
    rows = scores(tmp_path / "ledger.csv", "--model", small_model)
    assert [row["other_open_amounts"] for row in rows.values()] == [
        "CHF 7.5000; EUR 1000000.0000",
        "",
    ]


def test_with_no_model_it_trains_one_and_scores_the_last_date(ledger):
    rows = scores(ledger)
    assert {user: row["days_past_due"] for user, row in rows.items()} == {
        "007": "0",
        "'=cmd()": "6",
        "later": "0",
    }


def test_row_order_and_ids_change_no_score(tmp_path, small_model):
    book = simulate_book(60, seed=8).with_columns(pl.col(pl.Datetime).dt.truncate("1w"))
    write_csv(book, tmp_path / "a.csv")
    write_csv(book.drop("transaction_id").reverse(), tmp_path / "b.csv")
    assert scores(tmp_path / "a.csv", "--model", small_model) == scores(
        tmp_path / "b.csv", "--model", small_model
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--as-of", "2020-01-01"], "the ledger starts on 2024-01-01"),
        (["--model", "nowhere"], "nowhere"),
        (["--out", "{ledger}"], "is what was read"),
    ],
)
def test_a_mistake_gets_one_sentence_and_loses_nothing(ledger, options, words):
    options = [option.format(ledger=ledger) for option in options]
    done = duecast("score", ledger, "--out", ledger.with_name("out.csv"), *options)
    mapping, debts, totals, mistake = done.stderr.splitlines()
    assert ("user_id" in mapping, "debts of" in debts, "billed" in totals) == (True, True, True)
    assert (done.returncode, words in mistake) == (1, True)
    assert [path.read_text() for path in ledger.parent.iterdir()] == [LEDGER]


def test_a_bad_setting_is_named_and_not_echoed(ledger, monkeypatch):
    monkeypatch.setenv("DUECAST_CASSANDRA_PORT", "s3cret")
    done = duecast("score", ledger, "--out", ledger.with_name("out.csv"))
    assert done.stderr.startswith("duecast: DUECAST_CASSANDRA_PORT is not valid")
    assert "s3cret" not in done.stderr


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("duecast.cli.main", "torch polars numpy faust pydantic"),
        ("duecast.client", "torch polars numpy faust cassandra"),
        ("duecast.streams.worker", "torch polars"),
    ],
)
def test_what_is_not_needed_is_not_imported(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not set(loaded.stdout.split()) & set(heavy.split())
