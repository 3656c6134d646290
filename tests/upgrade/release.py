"""Runs the first half of a book on a released duecast, and keeps all that it writes.

`python -m tests.upgrade.release [--record]` then upgrades the same servers and checks the result.
It takes the release from git history. `--record` also replaces the fixture that `make test` uses.
"""

import json
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import msgspec
import polars as pl
import typer

from duecast.core.units import micros_of
from duecast.deploy.stack import Ports, Stack
from duecast.ledger.events import events_in_order
from duecast.ledger.read import read_ledger
from duecast.ledger.write import write_csv
from duecast.models.fraud.examples import report_of
from tests.faults.books import user_events
from tests.support.events import START, draw, repay, reverse
from tests.support.servers import Deployment
from tests.upgrade import snapshot
from tests.upgrade.checks import ERASED, FIXTURE, check_upgrade, use_priors

COMMIT = "a44ada5"
HALFWAY_US = micros_of(START + timedelta(days=150))

# TorchScript would record where its source lay on this machine.
_HIDE_PATHS = """
import inspect, os, sys
find = inspect.getsourcefile
def getsourcefile(target):
    asker = sys._getframe(1).f_globals["__name__"]
    return os.path.basename(find(target)) if asker == "torch._sources" else find(target)
inspect.getsourcefile = getsourcefile
"""
_TRAIN_SMALL_FRAUD_MODEL = """
import datetime, pathlib, sys
from duecast.fraud import config, simulate, train
folder, payments = pathlib.Path(sys.argv[1]), simulate.simulate_payments(300, days=30, seed=1)
small = config.FraudConfig(config.EncoderConfig(width=8, updates=20), head_width=8, updates=50)
plan = train.Plan(("device", "terminal"), None, datetime.timedelta(days=2), small)
train.save_encoder(encoder := train.pretrain_encoder(payments, plan), folder / "encoder")
train.train_fraud_model(payments, plan, folder / "fraud-model", encoder)
"""
_PUBLISH = """
import sys, msgspec
from duecast.client import Client, FraudReport, Repayment, Transaction
kinds = tuple[list[Transaction], list[Repayment], list[FraudReport]]
with Client() as client:
    client.send(*sum(msgspec.json.decode(sys.stdin.read(), type=kinds), []))
"""


class Released(Deployment):
    """Its commands run the release's code."""

    def __init__(self, ports, source):
        super().__init__(ports)
        archive = subprocess.check_output(
            ["git", "archive", COMMIT], cwd=Path(__file__).parent / "../.."
        )
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(source)
        (source / "src/sitecustomize.py").write_text(_HIDE_PATHS)
        self._path = {"PYTHONPATH": str(source / "src")}

    def environment(self, **options):
        return super().environment(**options) | self._path

    def publish(self, events, **options):
        self.python(_PUBLISH, given=snapshot.pack_events(events), **options)

    def python(self, code, *arguments, given=b"", **options):
        command = [sys.executable, "-c", code, *arguments]
        subprocess.run(command, input=given, env=self.environment(**options), check=True)


def write_files(release, folder):
    """Models, stores and priors, and what the release said of them."""
    release.run("demo", "--users", 50, "--out", folder)
    ledger, model = folder / "simulated-ledger.csv", folder / "model"
    release.run("score", ledger, "--model", model, "--out", folder / "scores.csv")
    users = read_ledger(ledger).select("user_id").unique().sort("user_id")
    embedded = ("--store", folder / "accounts.sqlite", "--model", model, "--json")
    explained = [release.run("explain", user, *embedded).stdout for user in users["user_id"][:3]]
    (folder / "explanations.jsonl").write_text("".join(explained))

    with TemporaryDirectory() as scratch:
        sectors = Path(scratch, "users.csv")
        write_csv(users.with_columns(sector=pl.format("s{}", pl.int_range(50) % 2)), sectors)
        cohorts = ("--users", sectors, "--attribute", "sector")
        release.run("kickstart", ledger, *cohorts, "--out", folder / "priors.json")
    release.python(_TRAIN_SMALL_FRAUD_MODEL, folder)
    for each in (model, folder / "fraud-model"):
        release.run("model", "export", each, "--repository", folder / "repository")


def book(folder):
    """A ledger, users with every kind of repayment, and one with an archive that is disturbed."""
    rng, events = Random(0), list(events_in_order(read_ledger(folder / "simulated-ledger.csv")))
    for user_id in (ERASED, *(f"awkward-{n}" for n in range(8))):
        events += user_events(rng, user_id, days=300, transactions=10, amended=False)
    for n in range(200):
        marks = {"sector": "s1", "terminal": f"terminal-{n % 3}"}
        events += (
            draw(f"t{n}", n, user="long", attributes=marks),
            repay(f"t{n}", n + 3, user="long"),
        )
    events.append(reverse(repay("t1", 4, user="long"), 220))
    events.append(draw("first", 149, user="newcomer", attributes={"sector": "s0"}))
    events.append(draw("second", 160, user="newcomer"))
    events.sort(key=lambda event: event.order)
    drawn = next(each for each in events if each.user_id == "long")
    return [report_of(drawn, timedelta(days=9)), *events]


def run_first_half(release, stack, folder):
    events = book(folder)
    first = [each for each in events if each.at_us < HALFWAY_US]
    rest = [each for each in events if each.at_us >= HALFWAY_US]
    (folder / "first.json").write_bytes(snapshot.pack_events(first))
    (folder / "unread.json").write_bytes(snapshot.pack_events(rest[:20]))
    (folder / "rest.json").write_bytes(snapshot.pack_events(rest[20:]))

    use_priors(release, folder)
    for name in ("model", "fraud-model"):
        release.run("model", "promote", folder / name, "--repository", stack.model_repository)
    release.drain()
    release.publish(first[: len(first) // 2], output_form="avro")
    release.drain(output_form="avro")
    conflicting = draw("t0", 0, 5, user="long")
    release.publish([*first[len(first) // 2 :], conflicting])
    release.drain()
    release.run("erase", ERASED)
    release.drain()
    release.publish(rest[:20])
    users = sorted({each.user_id for each in first})
    exports = [json.loads(release.run("export", user).stdout) for user in users]
    (folder / "exports.json").write_bytes(msgspec.json.encode(exports))


def main(record: bool = False):
    with TemporaryDirectory() as scratch:
        folder, stack = Path(scratch, "written"), Stack(Path(scratch, "stack"), Ports.free())
        release = Released(stack.ports, Path(scratch, "source"))
        write_files(release, folder)
        snapshot.start_with_repository(stack, folder)
        try:
            run_first_half(release, stack, folder)
            if record:
                snapshot.save(release, folder)
                snapshot.pack_folder(folder, FIXTURE)
            with closing(Deployment(stack.ports, **release.options)) as upgraded:
                print(f"The upgrade passed: {check_upgrade(upgraded, stack, folder)}")
        finally:
            stack.down(wipe=True)


if __name__ == "__main__":
    typer.run(main)
