import pytest
from typer.testing import CliRunner

from duecast.cli.main import app


@pytest.fixture
def duecast(tmp_path, monkeypatch):
    """Runs a command line in this process, in the test's folder. Returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        done = CliRunner().invoke(app, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run
