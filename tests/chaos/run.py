"""Faults on real servers under load: `python -m tests.chaos.run --faults N [--seed S]`."""

import logging
import shutil
import signal
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import typer

from duecast.deploy.stack import Ports, Stack
from tests.chaos.compare import compare
from tests.chaos.faults import NODE_FAULTS, SERVER_FAULTS, WORKER_FAULTS, Fleet
from tests.chaos.load import Load
from tests.clusters.nodes import Clusters
from tests.conftest import train_on_simulated
from tests.support.servers import Deployment

EVENTS_PER_SECOND = 200
LONGEST_SILENCE_SECONDS = 15


def run_faults(stack, deployment, model, logs, faults, rng, clock="events"):
    """Raises if anything was lost. Returns the counts, and the seconds unscored by fault."""
    fleet, erased = Fleet(stack, deployment, logs, rng, clock), set()
    load = Load(deployment.settings, Random(rng.random()), EVENTS_PER_SECOND)
    load.start()
    with closing(fleet), closing(load):
        fleet.grow_to(1)
        for number, fault in enumerate(faults, 1):
            seconds = fleet.inflict(fault)
            print(f"{number}/{len(faults)} {fault}: unscored for {seconds:.1f} s", flush=True)
            user_id = rng.choice(load.sent[-5000:]).user_id
            if deployment.run("erase", user_id, check=False).returncode == 0:
                erased.add(user_id)
        load.finish()
    fleet.shrink_to(0)
    deployment.run("worker", "--drain", "--clock", clock)
    return compare(deployment, load, erased, model, clock), fleet.silences


def run_on(stack, kinds, count, clock, model, folder, rng):
    plan = [kinds[number % len(kinds)] for number in range(count)]
    rng.shuffle(plan)
    folder.mkdir()
    with ExitStack() as cleanup:
        cleanup.callback(stack.down)
        stack.up(model)
        options = {"partitions": 6} | getattr(stack, "options", {})
        deployment = cleanup.enter_context(closing(Deployment(stack.ports, **options)))
        counts, silences = run_faults(stack, deployment, model, folder, plan, rng, clock)
    totals = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    print(f"Nothing was lost in {count} faults with --clock {clock}: {totals}.", flush=True)
    return silences


def main(faults: int = 50, seed: int = 0):
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)  # so that the servers are stopped too
    logging.getLogger("duecast.kafka").setLevel(logging.CRITICAL)  # of course it gets no answer
    rng, folder = Random(seed), Path(tempfile.mkdtemp(prefix="duecast-chaos-"))
    print(f"If this fails, the logs stay in {folder}.", flush=True)
    model, silences = train_on_simulated(folder, users=200, max_epochs=2), defaultdict(list)
    kinds, on_clusters = (*WORKER_FAULTS, *SERVER_FAULTS, "kill", "freeze"), min(faults // 4, 12)
    on_wall = (faults - on_clusters) // 2
    for name, stack, some, count, clock in (
        ("clusters", Clusters(folder / "nodes"), NODE_FAULTS, on_clusters, "wall"),
        ("wall", Stack(folder / "one", Ports.free()), kinds, on_wall, "wall"),
        (
            "events",
            Stack(folder / "other", Ports.free()),
            kinds,
            faults - on_clusters - on_wall,
            "events",
        ),
    ):
        for fault, seconds in run_on(stack, some, count, clock, model, folder / name, rng).items():
            silences[fault] += seconds

    for fault, seconds in sorted(silences.items()):
        print(f"{fault:>22} x {len(seconds):<3} unscored for at most {max(seconds):.1f} s")
    worst = max(
        (
            s
            for fault in ("kill", "freeze", "kafka node", "cassandra node")
            for s in silences[fault]
        ),
        default=0,
    )
    if worst > LONGEST_SILENCE_SECONDS:
        raise SystemExit(
            f"With one worker or node down, a partition waited over {LONGEST_SILENCE_SECONDS} s."
        )
    shutil.rmtree(folder)


if __name__ == "__main__":
    typer.run(main)
