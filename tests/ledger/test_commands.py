from datetime import date
from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from duecast.cli.options import date_option, reads_ledger
from duecast.cli.simulate import simulate
from duecast.ledger.simulate import simulate_book


@reads_ledger
def show(ledger, sources: list[Path], until: Annotated[date | None, date_option("A day.")] = None):
    typer.echo(f"{sources[0].name} {ledger['created_at'][0]:%F %R} {ledger['amount'][0]} {until!r}")


def run(command, *arguments):
    app = typer.Typer(rich_markup_mode=None)
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("name", ["book.csv", "book.parquet"])
def test_simulated_file_reads_back(read, tmp_path, name):
    result = run(simulate, "--users", 30, "--seed", 4, "--out", tmp_path / name)
    assert "simulated" in result.stdout
    assert read(tmp_path / name).equals(simulate_book(30, 4))


def test_simulate_refuses_other_formats(tmp_path):
    assert ".csv or .parquet" in run(simulate, "--out", tmp_path / "book.xlsx").stderr


def test_reader_options_reach_the_reader(tmp_path, monkeypatch):
    monkeypatch.setenv("DUECAST_ZONE", "America/Sao_Paulo")
    path = tmp_path / "a.csv"
    path.write_text("Quem;date;amount\né;01/02/2024;1.234\nb;01/02/2024;\n", "cp1252")
    options = "--column user_id=Quem --date-order dmy --decimal comma --encoding cp1252"
    result = run(show, path, *options.split(), "--skip-invalid", "--until", "2024-03-01")
    assert result.stdout == "a.csv 2024-02-01 03:00 1234.0000 datetime.date(2024, 3, 1)\n"
    assert "row 3: amount is missing" in result.stderr


def test_bad_option_values():
    assert "NAME=HEADER" in run(show, "a.csv", "--column", "user_id").stderr
    assert "not a date such as" in run(show, "a.csv", "--until", "01/02/2024").stderr
