"""`make bench`: duecast and its best alternative, in turn, on the same servers and events."""

import json
import os
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import harmonic_mean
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
from duecast.models.delay.train import train_model
from duecast.streams.kafka import Topics

PROBE_SECONDS, TRAINING_USERS = 12, 2000
VARIANTS_IN_TURN = ["no_reasons", "duecast"] * 3 + ["avro_out", "plain"]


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
    for turn, name in enumerate(VARIANTS_IN_TURN):
        trial = replace(best["duecast"], system=name, name=f"{name}_turn_{turn}")
        trial.workers = 1 if name == "plain" else trial.workers
        probes[name].append(probe(trial, servers, events))

    # duecast drains before the peer and after it, so that a machine's drift in speed cancels out.
    for trial in (replace(best["duecast"], name="duecast_before"), best["peer"], best["duecast"]):
        progress, own = Progress(trial), figures[trial.system]
        with trial.running() as pids:
            drained = report(trial, drain(progress, {"workers": pids, **servers}, events))
            own["drains"] = [*own.get("drains", []), drained]
            top_rate = round(harmonic_mean(each["events_per_second"] for each in own["drains"]))
            own["events_per_second"] = top_rate
            if trial is best[trial.system]:
                own["latency"] = [
                    report(trial, latency(trial, partial(live_events, user_ids, rate), rate))
                    for rate in (1000, top_rate // 2)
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
