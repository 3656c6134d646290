import json
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from duecast.core.trust_scf import risk_of, score_of
from duecast.errors import DuecastError

LEARN = "kickstart ledger.csv --users users.csv --attribute sector --out priors.json"
START = date(2023, 1, 1)


def write_book(users):
    """Each user is (sector, day of their one transaction, days late or None). Terms are 10 days."""
    ledger, table = ["user_id,created_at,due_at,settled_at,amount"], ["user_id,sector,gender"]
    for number, (sector, day, late) in enumerate(users):
        created, due = START + timedelta(day), START + timedelta(day + 10)
        paid = "" if late is None else due + timedelta(late)
        ledger.append(f"{number:04},{created},{due},{paid},100")
        table.append(f"{number:04},{sector},{number % 2}")
    Path("ledger.csv").write_text("\n".join(ledger))
    Path("users.csv").write_text("\n".join(table))


def learned():
    cohorts = json.loads(Path("priors.json").read_text())["cohorts"]
    return {"/".join(cohort["values"]): cohort["score"] for cohort in cohorts}


def test_priors_are_shrunk_by_size_and_tiny_cohorts_get_none(duecast):
    book = [("big", 0, 4)] * 50 + [("small", 0, 4)] * 10 + [("tiny", 0, 4)] * 9
    write_book(book + [("prompt", 0, 0)] * 69)
    assert "Not tested" in duecast(LEARN)
    days = {"big": 2 * 50 / 100, "small": 2 * 10 / 60, "prompt": -2 * 69 / 119}
    assert learned() == {name: score_of(risk_of(500) + each / 180) for name, each in days.items()}
    assert "gender" not in Path("priors.json").read_text()


def test_unpaid_debts_count_as_late_and_priors_are_bounded(duecast):
    write_book([("gone", 0, None)] * 100 + [("prompt", 0, 0)] * 100 + [("gone", 90, None)])
    duecast(LEARN)
    assert learned() == {"gone": 400, "prompt": 600}


def test_nothing_from_until_on_changes_the_priors(duecast):
    files = []
    for late, later in ((None, 0), (200, 25)):
        write_book([("a", 0, late), ("a", 1, 0), ("b", 0, 2), ("b", 100, later)] * 15)
        duecast(LEARN, "--until", "2023-04-01")
        files.append(Path("priors.json").read_text())
    assert files[0] == files[1]


@pytest.mark.parametrize(
    ("later", "verdict"),
    [((20, 20, 0, 0), "better than"), ((0, 0, 20, 20), "worse than"), ((0, 9, 0, 9), "not shown")],
)
@pytest.mark.parametrize("options", ["", "--until 2023-07-01"])
def test_the_verdict_comes_from_later_newcomers(duecast, later, verdict, options):
    newcomers = [(sector, 200, late) for sector, late in zip("aabb", later, strict=True)]
    write_book([("a", 0, 20), ("b", 0, 0)] * 40 + newcomers * 10)
    first, counts, *_ = duecast(f"{LEARN} {options}").splitlines()[3:]
    assert verdict in first
    assert ": 80. Later newcomers to judge on: 40, with 20 " in counts


def test_score_takes_attributes_from_the_users_file(duecast, monkeypatch, small_model):
    write_book([("a", 0, 9), ("b", 0, 0)] * 20 + [("a", 99, None), ("c", 99, None)])
    score = f"score ledger.csv --model {small_model} --out scores.csv"
    with pytest.raises(DuecastError, match="--users needs DUECAST_KICKSTART"):
        duecast(score, "--users", "users.csv")
    monkeypatch.setenv("DUECAST_KICKSTART", "priors.json")
    duecast(LEARN)
    assert "priors are not used" in duecast(score)
    flat = pl.read_csv("scores.csv")["trust_scf_score"].to_list()
    duecast(score, "--users", "users.csv")
    assert pl.read_csv("scores.csv")["trust_scf_score"].to_list() == [
        *flat[:40],
        learned()["a"],
        500,
    ]
    assert learned()["a"] < flat[40] == 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--until 2023-01-20", "nothing to learn from"),
        ("--attribute gender", "no cohort has 10 users"),
        ("--out users.csv", "the users file itself"),
        ("--out ledger.csv", "is what was read"),
        ("--users-id gender --attribute sector", "none of the ledger's users"),
    ],
)
def test_refusals_write_nothing(duecast, options, message):
    write_book([("a", 0, 0)] * 12)
    with pytest.raises(DuecastError, match=message):
        duecast(f"{LEARN} {options}")
    assert not Path("priors.json").exists()
