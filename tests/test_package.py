"""The built wheel, and the docs' claims that can be checked."""

import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from zipfile import ZipFile

import pytest

from duecast.config import Settings
from duecast.core.warnings import Thresholds

ROOT = Path(__file__).parents[1]
MAPPED = ("deploy", "inference", "schemas", "streams", "triton_models")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")  # so that an earlier build cannot leak into this one
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in ("src", *MAPPED):
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=litter)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=copy, check=True
    )
    return next((copy / "dist").glob("*.whl"))


def test_the_wheel_holds_the_tree_and_only_duecast(wheel):
    package = ROOT / "src/duecast"
    folders = [
        package,
        *(package / name for name in MAPPED if name != "deploy"),
        package / "deploy/stack",
    ]
    expected = {"duecast/deploy/__init__.py"} | {
        path.relative_to(package.parent).as_posix()
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_scores_a_ledger_away_from_the_checkout(wheel, small_model, tmp_path):
    with ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "ledger.csv").write_text("user_id,created_at,amount\nu,2024-01-01,5\n")
    code = "import duecast.cli.main as m, os; assert m.__file__.startswith(os.getcwd()); m.main()"
    command = ["score", "ledger.csv", "--model", small_model, "--out", "scores.csv"]
    subprocess.run([sys.executable, "-c", code, *command], cwd=tmp_path, check=True)
    assert "\nu,500," in (tmp_path / "scores.csv").read_text()


def test_the_docs_name_every_setting_and_no_other():
    documented = set(re.findall(r"`DUECAST_(\w+)`", (ROOT / "docs/settings.md").read_text()))
    names = {*Settings.model_fields, *(f"warnings__{field.name}" for field in fields(Thresholds))}
    assert documented == {name.upper() for name in names - {"warnings"}}


@pytest.mark.servers
def test_the_docs_example_of_publishing_works(deployment):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/topics.md").read_text(), re.S)
    deployment.drain()
    subprocess.run([sys.executable, "-c", example], env=deployment.environment(), check=True)
    deployment.drain()
    assert [outcome["delay_days"] for outcome in deployment.read("retraining-outcomes")] == [3]
