"""Nightly exports, on the real servers."""

from decimal import Decimal
from operator import itemgetter

import polars as pl
import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from typer.testing import CliRunner

from duecast.cli.main import app
from duecast.core.account import SEQUENCES_PER_EVENT
from duecast.core.calendar import date_of
from duecast.engine.outputs import account_sequence
from duecast.schemas import ACCOUNT_INPUTS
from duecast.streams.kafka import Topics
from tests.support.nightly import Book

pytestmark = pytest.mark.servers


def duecast(deployment, *arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), env=deployment.environment())
    assert result.exit_code == 0, (result.output, result.exception)
    return result.output


def day_of(update):
    return account_sequence(update["sequence"]) % SEQUENCES_PER_EVENT


def test_thirty_nightly_exports_end_with_the_scores_of_the_last(deployment, small_model, tmp_path):
    book = Book(2, "named", users=25)
    for night in range(30):
        book.next_day()
        files = book.export(tmp_path)
        duecast(deployment, "publish", *files, "--exported-at", book.today)
        if night in (0, 14):
            deployment.drain()
        if night == 14:  # as retention would
            topics = Topics(deployment.settings)
            ends = [
                TopicPartition(topics.name(t), p, OFFSET_END)
                for t in ACCOUNT_INPUTS
                for p in range(3)
            ]
            for deleted in topics.admin.delete_records(ends).values():
                deleted.result()
    deployment.drain()
    assert "Published 0 transactions and 0 repayments." in duecast(
        deployment, "publish", *files, "--exported-at", book.today
    )

    assert deployment.read("dead-letter") == []
    updates = sorted(deployment.read("score-updated"), key=itemgetter("sequence"))
    assert {update["cause"] for update in updates} >= {"correction", "limit_restated"}
    last, out = {update["user_id"]: update for update in updates}, tmp_path / "scores.csv"
    # A user's last update speaks of its own day.
    for day in set(map(day_of, last.values())):
        duecast(
            deployment,
            "score",
            *files,
            "--model",
            small_model,
            "--as-of",
            date_of(day),
            "--out",
            out,
        )
        for row in pl.read_csv(out).iter_rows(named=True):
            if day_of(update := last[row["user_id"]]) == day:
                assert update["open_amount"] == Decimal(row["open_amount"])
                assert (update["score"], update["status"]) == (row["score"], row["status"])
                assert abs(update["trust_scf_score"] - row["trust_scf_score"]) <= 1
                del update["score"]
    assert not any("score" in update for update in last.values())
