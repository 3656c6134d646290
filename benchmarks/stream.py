"""`make bench`: duecast and its best alternative, in turn, on the same servers and events."""

import json
import os
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import polars as pl
import typer

from benchmarks.measure import drain, latency, live_events, warm_up
from benchmarks.systems import Trial, prepare_peer
from duecast.client import Client
from duecast.core.calendar import Calendar
from duecast.deploy.stack import Ports, Stack
from duecast.ledger.events import events_by_user, events_in_order, ledger_events
from duecast.ledger.simulate import simulate_book
from duecast.models.delay.train import train_model
from duecast.streams.kafka import Topics

TRAINING_USERS = 2000
WORKERS = min(os.cpu_count() or 1, 8)
SYSTEMS = ("duecast", "peer")
RATES = (1000, 2000, 3000, 5000, 7000, 10_000, 14_000, 20_000)
BEHIND_MS = 1000  # a median over this is a queue that grows


def main(out: Path = Path("build/bench.json"), users: int = 40_000, rounds: int = 3) -> None:
    ledger = simulate_book(users, seed=11, end=datetime.now(UTC).date() - timedelta(days=1))
    with TemporaryDirectory(prefix="duecast-bench-") as folder:
        work, training = Path(folder), simulate_book(TRAINING_USERS, seed=12)
        calendar = Calendar(ZoneInfo("UTC"))
        train_model(events_by_user(training), None, calendar, work / "model", progress=False)
        prepare_peer(work, events_in_order(training))
        stack = Stack(work / "stack", Ports.free())
        stack.up(work / "model")
        try:
            figures = compare(stack, work, ledger, rounds)
        finally:
            stack.down(wipe=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(figures, indent=2) + "\n")
    print(json.dumps(figures, indent=2))


def compare(stack: Stack, work: Path, ledger: pl.DataFrame, rounds: int) -> dict:
    servers = {name: [getattr(stack, name).pid] for name in ("kafka", "cassandra", "triton")}
    drains, trials = defaultdict(list), {}
    for turn, system in product(range(rounds), SYSTEMS):  # in turn, since a machine's speed drifts
        name = f"{system}_{turn}"
        trial = trials[system] = Trial(system, name, WORKERS, f"{name}.", stack.ports, work)
        Topics(trial.settings).ensure()
        with Client(trial.settings) as client:
            events = client.send_all(ledger_events(ledger))
        drains[system].append(report(trial, drain(trial, servers, events)))

    user_ids = ledger["user_id"].unique().sort().to_list()
    figures = {}
    for system, trial in trials.items():
        rates = [each["events_per_second"] for each in drains[system]]
        figures[system] = {
            "events_per_second": median(rates),
            "slowest": min(rates),
            "fastest": max(rates),
            "drains": drains[system],
            "latency": latencies(trial, user_ids),
        }
    ours, theirs = (
        {each["rate"]: each["p99_ms"] for each in figures[s]["latency"]} for s in SYSTEMS
    )
    return {
        "events_per_second": figures["duecast"]["events_per_second"],
        "peer_events_per_second": figures["peer"]["events_per_second"],
        "p99_ms": ours[RATES[0]],
        "latency": [
            {"rate": rate, "p99_ms": ours.get(rate), "peer_p99_ms": theirs.get(rate)}
            for rate in sorted(ours | theirs)
        ],
        "cores": os.cpu_count(),
        "workers": WORKERS,
        "events": events,
        **figures,
    }


def latencies(trial: Trial, user_ids: list[str]) -> list[dict]:
    """On the accounts of its last drain, at rising rates until it falls behind."""
    found = []
    with trial.running() as workers:
        warm_up(trial, workers, user_ids)
        for rate in RATES:
            found.append(report(trial, latency(trial, partial(live_events, user_ids, rate), rate)))
            if (found[-1]["p50_ms"] or BEHIND_MS) >= BEHIND_MS:
                break
    return found


def report(trial: Trial, figures: dict) -> dict:
    typer.echo(f"{trial.system} with {trial.workers} worker(s): {figures}", err=True)
    return figures


if __name__ == "__main__":
    typer.run(main)
