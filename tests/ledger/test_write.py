import csv

import polars as pl
import pytest

from duecast.errors import DuecastError
from duecast.ledger.write import write_csv


def test_only_formulas_get_an_apostrophe(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    others = ["007", "-42", "+254700000001", "a=b", "NA", 'a,"b"', "'x"]
    path = tmp_path / "new" / "scores.csv"
    write_csv(pl.DataFrame({"user_id": formulas + others}).with_columns(risk=-0.5), path)
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert rows == [[cell, "-0.5"] for cell in [f"'{each}" for each in formulas] + others]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("old")
    with pytest.raises(pl.exceptions.PolarsError):
        write_csv(pl.DataFrame({"nested": [[1]]}), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(DuecastError, match="is a folder"):
        write_csv(pl.DataFrame({"a": [1]}), tmp_path)
