"""The seeded fault simulation: `python -m tests.faults.soak --seeds N [--start S]`."""

import time
import traceback
from collections import Counter

import pytest
import typer

from tests.faults.checks import check_world
from tests.faults.world import World


def simulate(seed):
    """Raises if anything was lost or is wrong. Returns the counts of events and faults."""
    with pytest.MonkeyPatch.context() as patches:
        world = World(seed, patches.setattr)
        try:
            world.run()
            check_world(world)
        except Exception as error:
            error.add_note(f"Seed {seed}: python -m tests.faults.soak --seeds 1 --start {seed}")
            raise
    return Counter(events=len(world.arrivals)) + world.faults


def main(seeds: int = 10_000, start: int = 0):
    totals, started = Counter(), time.monotonic()
    for seed in range(start, start + seeds):
        try:
            totals += simulate(seed)
        except Exception:
            traceback.print_exc()
            raise typer.Exit(1) from None
    events, seconds = totals.pop("events", 0), time.monotonic() - started
    print(
        f"{seeds:,} seeds passed in {seconds:.0f} s: {events:,} events, {totals.total():,} faults."
    )
    for fault, count in totals.most_common():
        print(f"{count:>9,}  {fault}")


if __name__ == "__main__":
    typer.run(main)
