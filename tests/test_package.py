"""The built wheel, and the docs' claims that can be checked."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path
from zipfile import ZipFile

import httpx2
import pytest

from duecast.config import Settings
from duecast.core.warnings import Thresholds
from duecast.inference.local import LocalPredictor
from duecast.streams.kafka import Topics
from tests.support.queries import Served, late_payer
from tests.support.servers import free_port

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
    assert ",No transaction has been repaid yet. (-" in (tmp_path / "scores.csv").read_text()


def test_the_docs_name_every_setting_and_no_other():
    documented = set(re.findall(r"`DUECAST_(\w+)`", (ROOT / "docs/settings.md").read_text()))
    names = {*Settings.model_fields, *(f"warnings__{field.name}" for field in fields(Thresholds))}
    assert documented == {name.upper() for name in names - {"warnings"}}


def environment_with(group, wheel, folder):
    """Its `bin` folder. It holds one dependency group and duecast, as the image does."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    install = [*uv, "pip", "install", "--python", folder / "bin/python"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*install, "-c", "requirements.txt", "--group", group], cwd=ROOT, check=True)
    subprocess.run([*install, "--no-deps", wheel], check=True)
    installed = {path.name for path in folder.glob("lib/*/site-packages/*")}
    assert not installed & {"torch", "polars", "pyarrow", "lightgbm", "sklearn", "matplotlib"}
    return folder / "bin"


def test_the_docs_and_the_image_name_the_dependency_groups():
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
    assert f"pip install {' '.join(groups['client'])}\n" in (ROOT / "docs/topics.md").read_text()
    assert "--group serving" in (ROOT / "deploy/Dockerfile").read_text()


@pytest.mark.servers
def test_the_docs_client_the_worker_and_the_api_run_with_no_training_library(
    deployment, servers, fraud_model, wheel, tmp_path
):
    client, serving = (environment_with(g, wheel, tmp_path / g) for g in ("client", "serving"))
    options = {"env": deployment.environment(http_port=free_port()), "cwd": tmp_path, "text": True}

    def duecast(*arguments):
        return subprocess.run([serving / "duecast", *arguments], capture_output=True, **options)

    def succeeds(*arguments):
        done = duecast(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/topics.md").read_text(), re.S)
    Topics(deployment.settings).ensure()
    subprocess.run([client / "python", "-c", example], check=True, **options)
    succeeds("model", "promote", fraud_model, "--repository", servers.model_repository)
    succeeds("worker", "--clock", "events", "--drain")
    outcome = json.loads(succeeds("tail", "retraining-outcomes", "--drain"))
    assert (outcome["delay_days"], 0 < outcome["fraud_score"] < 1) == (3, True)
    assert "inv-1" in succeeds("export", "acme")
    assert "score" in succeeds("explain", "acme")

    command = [serving / "duecast", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            answer = httpx2.get(f"{url}v1/explanation?user_id=acme", timeout=60, trust_env=False)
            assert answer.json()["score"] == deployment.read("score-updated")[-1]["score"]
        finally:
            server.kill()
    refused = duecast("simulate", "--out", "book.csv").stderr
    assert refused == "duecast: this command needs polars: install duecast with its dependencies\n"


def test_the_docs_example_of_queries_works(small_model, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)
    demo = tmp_path / "build/demo"
    shutil.copytree(small_model, demo / "model")
    served = Served(demo, late_payer("sim-user-000007"), predictor=LocalPredictor(small_model))
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert int(printed.splitlines()[0]) == served.updates[-1]["score"]
