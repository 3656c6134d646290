"""`make bench`: duecast and its best alternative, in turn, on the same servers and events."""

import json
import os
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import polars as pl
import typer

from benchmarks.measure import Progress, drain, latency, live_events
from benchmarks.systems import Trial, prepare_peer
from duecast.client import Client
from duecast.core.calendar import Calendar
from duecast.deploy.stack import Ports, Stack
from duecast.ledger.events import events_by_user, ledger_events
from duecast.ledger.simulate import simulate_book
from duecast.streams.kafka import Topics
from duecast.training.train import train_model

PROBE_SECONDS, TRAINING_USERS = 12, 2000
ROUNDS = 3  # of short probes in turn, which a shared machine's drifting speed sways least


def main(out: Path = Path("build/bench.json"), users: int = 100_000) -> None:
    ledger = simulate_book(users, seed=11, end=datetime.now(UTC).date() - timedelta(days=1))
    with TemporaryDirectory(prefix="duecast-bench-") as folder:
        work, training = Path(folder), simulate_book(TRAINING_USERS, seed=12)
        calendar = Calendar(ZoneInfo("UTC"))
        train_model(events_by_user(training), None, calendar, work / "model", progress=False)
        prepare_peer(work, ledger_events(training))
        stack = Stack(work / "stack", Ports.free())
        stack.up(work / "model")
        try:
            figures = compare(stack, work, ledger)
        finally:
            stack.down(wipe=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(figures, indent=2) + "\n")
    print(json.dumps(figures, indent=2))


def compare(stack: Stack, work: Path, ledger: pl.DataFrame) -> dict:
    servers = {name: [getattr(stack, name).pid] for name in ("kafka", "cassandra", "triton")}
    user_ids = ledger["user_id"].unique().sort().to_list()
    figures: dict = {"cores": os.cpu_count()}

    best = {}
    for system in ("duecast", "peer"):
        # Topics of its own, so that one system's live events do not join the other's backlog.
        first = Trial(system, system, 1, f"{system}.", stack.ports, work)
        Topics(first.settings).ensure()
        with Client(first.settings) as client:
            events = figures["events"] = client.send_all(ledger_events(ledger))
        rates = {}
        for workers in range(1, min(os.cpu_count() or 1, first.settings.partitions) + 1):
            trial = replace(first, name=f"{system}_probe_{workers}", workers=workers)
            rates[workers] = probe(trial, servers, events)["events_per_second"]
        best[system] = replace(first, workers=max(rates, key=rates.get))
        figures[system] = {"workers": best[system].workers, "rate_by_workers": rates}

    probes = figures["probes"] = defaultdict(list)
    for turn, name in enumerate(["no_reasons", "duecast", "peer"] * ROUNDS + ["avro_out", "plain"]):
        trial = replace(best.get(name, best["duecast"]), system=name, name=f"{name}_turn_{turn}")
        trial.workers = 1 if name == "plain" else trial.workers
        probes[name].append(probe(trial, servers, events))

    for system, trial in best.items():
        progress = Progress(trial)
        with trial.running() as pids:
            figures[system] |= report(trial, drain(progress, {"workers": pids, **servers}, events))
            figures[system]["latency"] = [
                report(trial, latency(trial, partial(live_events, user_ids, rate), rate))
                for rate in (1000, figures[system]["events_per_second"] // 2)
            ]
    return {
        "events_per_second": figures["duecast"]["events_per_second"],
        "peer_events_per_second": figures["peer"]["events_per_second"],
        "p99_ms": figures["duecast"]["latency"][0]["p99_ms"],
        **figures,
    }


def probe(trial: Trial, servers: dict[str, list[int]], events: int) -> dict:
    progress = Progress(trial)
    with trial.running() as pids:
        return report(trial, drain(progress, {"workers": pids, **servers}, events, PROBE_SECONDS))


def report(trial: Trial, figures: dict) -> dict:
    typer.echo(f"{trial.system} with {trial.workers} worker(s): {figures}", err=True)
    return figures


if __name__ == "__main__":
    typer.run(main)
