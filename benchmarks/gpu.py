"""`make gpu`: train on CUDA, serve through Triton there, check the answers and time them.

It needs no network once the local stack's Triton is installed. With `cpu` as its argument it
takes the same steps with no GPU.
"""

import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np
import torch

from benchmarks.model_speed import simulated_rows
from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.core.trust_scf import score_of
from duecast.deploy.stack.options import HOST, Ports
from duecast.deploy.stack.triton import Triton
from duecast.engine.estimates import predict_delays
from duecast.inference.local import LocalPredictor
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from duecast.models.delay.inputs import stack_delay_rows
from duecast.models.delay.train import train_model

BATCH_SIZES = (1, 64, 512, 4096)
REQUESTS_IN_FLIGHT, TIMED_SECONDS = 8, 2


def main(device: str = "cuda") -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("There is no GPU that torch can use.")
    print(
        torch.cuda.get_device_name() if device == "cuda" else "No GPU",
        "with torch",
        torch.__version__,
    )
    with TemporaryDirectory() as folder:
        model, started = Path(folder, "model"), time.monotonic()
        book = events_by_user(simulate_book(2000, seed=1))
        train_model(book, None, Calendar(ZoneInfo("UTC")), model)
        print(f"Trained in {time.monotonic() - started:.0f} s.")
        triton = Triton(Path(folder), Ports.free(), None, None)
        triton.uses_gpu = device == "cuda"
        try:
            triton.start()
            triton.wait_ready()
            triton.serve(model)
            if f"serving on {device}" not in triton.log.read_text():
                raise SystemExit(f"Triton does not serve on {device}:\n{triton.log.read_text()}")
            with closing(
                TritonClient(Settings(triton_url=f"{HOST}:{triton.ports.triton}"))
            ) as client:
                check_and_time(TritonPredictor(client), LocalPredictor(model))
        finally:
            triton.stop()


def check_and_time(served: TritonPredictor, on_cpu: LocalPredictor) -> None:
    rows = simulated_rows()
    ours, right = (predict_delays(each, rows) for each in (served, on_cpu))
    points = max(
        abs(score_of(a) - score_of(b))
        for a, b in zip(ours.curve_risk, right.curve_risk, strict=True)
    )
    chances = np.abs(np.array(ours.drawn) - right.drawn)[:, -2:].max()
    print(f"On {len(rows):,} histories it is within {points} points and {chances:.1e} of the CPU.")
    if points > 1 or chances > 1e-3:
        raise SystemExit("The answers differ.")
    for size in BATCH_SIZES:  # from short histories to long
        starts = np.linspace(0, len(rows) - size, REQUESTS_IN_FLIGHT).astype(int)
        batches = [stack_delay_rows(rows[start : start + size]) for start in starts]
        served.predict(batches)
        started, count = time.monotonic(), 0
        while (seconds := time.monotonic() - started) < TIMED_SECONDS:
            count += sum(map(len, served.predict(batches)))
        print(f"Batches of {size:>5,}: {count / seconds:>9,.0f} histories a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
