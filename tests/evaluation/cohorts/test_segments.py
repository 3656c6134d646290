from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.evaluation import clusters
from duecast.evaluation.hidden_states import StateReader
from duecast.evaluation.segments import find_segments
from duecast.ledger.read import read_ledger
from tests.support.events import UTC_CALENDAR, draw, repay


def write_ledger(delays, path=Path("ledger.csv")):
    """Each user makes six transactions and pays each so many days late."""
    lines = ["user_id,created_at,due_at,settled_at,amount"]
    for user, delay in delays.items():
        for number in range(6):
            days = (60 * number + more for more in (0, 10, 10 + delay))
            dates = ",".join(str(date(2023, 1, 1) + timedelta(day)) for day in days)
            lines.append(f"{user},{dates},100")
    path.write_text("\n".join(lines))
    return path


def test_prompt_and_late_payers_are_told_apart(small_model, tmp_path):
    delays = {f"a{n}": n % 2 for n in range(8)} | {f"b{n}": 40 + n for n in range(5)}
    ledger = read_ledger(write_ledger(delays, tmp_path / "ledger.csv"))
    found = find_segments(ledger, small_model, UTC_CALENDAR, most=2, seed=0)
    assert found.members.rows() == [(user, 1 if user < "b" else 2) for user in delays]
    figures = ("users", "late", "delay", "transactions", "amount")
    assert [[row[name] for name in figures] for row in found.behaviour] == [
        [8, 0, 0.5, 6, 100],
        [5, 1, 42, 6, 100],
    ]
    assert found.indices.silhouette > 0.5


def test_the_command_is_repeatable_and_keeps_text_as_text(duecast, small_model):
    write_ledger({"007": 0, "=cmd()": 1} | {f"u{n}": 3 * n for n in range(12)}, Path("<b>.csv"))
    for out in "ab":
        assert "14 users into 6 segments" in duecast(
            f"segment <b>.csv --out {out} --model", small_model
        )
    for name in ("segments.csv", "report.html"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    members = pl.read_csv("a/segments.csv")
    assert members.columns == ["user_id", "segment"]
    assert members["user_id"][:2].to_list() == ["007", "'=cmd()"]
    assert set(members["segment"]) == {1, 2, 3, 4, 5, 6}
    page = Path("a/report.html").read_text()
    assert "<b>" not in page
    for words in ("t-SNE picture of 14", "Silhouette", "Calinski-Harabasz", "Davies-Bouldin"):
        assert words in page


@pytest.mark.parametrize(
    ("delays", "count"), [([0], 1), ([3] * 9, 1), ([0, 20, 40], 3), ([0, 30] * 5, 2)]
)
@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_few_or_identical_users_give_fewer_segments(duecast, small_model, delays, count):
    write_ledger(dict(enumerate(delays)))
    duecast("segment ledger.csv --out out --model", small_model)
    assert set(pl.read_csv("out/segments.csv")["segment"]) == set(range(1, count + 1))
    assert "too few users differ" in Path("out/report.html").read_text()


def test_a_users_states_do_not_depend_on_who_shares_the_batch(small_model):
    book, views = CreditProfile(), []
    for event in (draw("a", 0), repay("a", 40), draw("b", 41), draw("c", 42), repay("c", 50)):
        book.apply(event, UTC_CALENDAR)
        views.insert(0, delay_row(book, book.local_us))
    reader = StateReader(small_model)
    together = reader.read(views)
    assert np.allclose(together, [reader.read([view])[0] for view in views], atol=1e-4)
    last, mean = np.hsplit(together, 2)
    assert last.any(1).all()
    assert mean.any(1).tolist() == [True, True, True, True, False]


def test_the_picture_shows_a_bounded_sample(monkeypatch):
    monkeypatch.setattr(clusters, "PICTURED_USERS", 20)
    points = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    places, labels = clusters.picture(points, np.arange(500) % 2, seed=0)
    assert (places.shape, labels.shape) == ((20, 2), (20,))
