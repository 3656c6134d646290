"""Faults on real servers under load: `python -m tests.chaos.run --faults N [--seed S]`."""

import logging
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import typer

from duecast.deploy.stack import Ports, Stack
from tests.chaos.compare import compare
from tests.chaos.faults import SERVER_FAULTS, WORKER_FAULTS, Fleet
from tests.chaos.load import Load
from tests.conftest import train_on_simulated
from tests.support.servers import Deployment

EVENTS_PER_SECOND = 200
LONGEST_SILENCE_SECONDS = 15


def run_faults(stack, deployment, model, logs, faults, rng):
    """Raises if anything was lost. Returns the counts, and the seconds unscored by fault."""
    fleet = Fleet(stack, deployment, logs, rng)
    load = Load(deployment.settings, Random(rng.random()), EVENTS_PER_SECOND)
    load.start()
    with closing(load):
        fleet.grow_to(1)
        for number, fault in enumerate(faults, 1):
            seconds = fleet.inflict(fault)
            print(f"{number}/{len(faults)} {fault}: unscored for {seconds:.1f} s", flush=True)
        load.finish()
    fleet.shrink_to(0)
    deployment.drain()
    return compare(deployment, load.sent, model), fleet.silences


def main(faults: int = 50, seed: int = 0):
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)  # so that the servers are stopped too
    logging.getLogger("duecast.kafka").setLevel(logging.CRITICAL)  # of course it gets no answer
    rng, folder = Random(seed), Path(tempfile.mkdtemp(prefix="duecast-chaos-"))
    print(f"If this fails, the logs stay in {folder}.", flush=True)
    kinds = (*WORKER_FAULTS, *SERVER_FAULTS, "kill", "freeze")
    plan = [kinds[number % len(kinds)] for number in range(faults)]
    rng.shuffle(plan)
    model = train_on_simulated(folder, users=200, max_epochs=2)
    with ExitStack() as cleanup:
        stack = Stack(folder / "servers", Ports.free())
        cleanup.callback(stack.down)
        stack.up(model)
        deployment = cleanup.enter_context(closing(Deployment(stack.ports, partitions=6)))
        counts, silences = run_faults(stack, deployment, model, folder, plan, rng)

    totals = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    print(f"Nothing was lost in {faults} faults: {totals}.")
    for fault, seconds in sorted(silences.items()):
        print(f"{fault:>10} x {len(seconds):<3} unscored for at most {max(seconds):.1f} s")
    worst = max(silences["kill"] + silences["freeze"], default=0)
    if worst > LONGEST_SILENCE_SECONDS:
        raise SystemExit(f"A stopped worker's partitions waited over {LONGEST_SILENCE_SECONDS} s.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    typer.run(main)
