"""Time a model by batch size and precision, and measure its shortcuts in score points.

python benchmarks/model_speed.py MODEL
"""

import statistics
import sys
import time
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import torch

from duecast.core.as_known import effects_of
from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.tokenizer import DelayRow
from duecast.core.tokens import DelayOutput
from duecast.core.trust_scf import score_of
from duecast.inference.export import load_model
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from duecast.models.delay.inputs import CURVE_NODES, quadrature, stack_delay_rows
from duecast.models.torchscript import export_script, load_script, predicting

TIMED_SECONDS = 0.5
BATCH_SIZES = {"cpu": (1, 5, 64, 512), "cuda": (1, 5, 64, 512, 4096, 16_384)}


def simulated_rows() -> list[DelayRow]:
    calendar, rows = Calendar(ZoneInfo("UTC")), []
    for events in events_by_user(simulate_book(1200, seed=7)):
        rows += [effect.row for _, effect in effects_of(events, calendar) if effect.row]
    return sorted(rows, key=lambda row: len(row[0]))


def run(model, inputs, device: str) -> np.ndarray:
    """From the host's memory and back, as a server would."""
    with predicting():
        return model(*(torch.from_numpy(each).to(device) for each in inputs)).cpu().numpy()


def seconds_per_batch(model, rows: list[DelayRow], size: int, device: str) -> float:
    """The mean over batches from short histories to long, of each one's median time."""
    starts = np.linspace(0, len(rows) - size, 33)[1::2].astype(int)
    clock = time.thread_time if device == "cpu" else time.perf_counter
    medians = []
    for start in starts:
        inputs, times = stack_delay_rows(rows[start : start + size]), []
        while len(times) < 5 or sum(times) < TIMED_SECONDS / len(starts):
            began = clock()
            run(model, inputs, device)
            times.append(clock() - began)
        medians.append(statistics.median(times))
    return statistics.mean(medians)


def scores(model, rows: list[DelayRow], device: str, nodes: int) -> np.ndarray:
    points, weights = quadrature(nodes)
    curves = run(model, stack_delay_rows(rows, points), device)[:, :nodes, DelayOutput.MEAN_DAYS]
    return np.array([score_of(risk) for risk in curves @ weights / MAX_DELAY_DAYS])


def describe(errors: np.ndarray) -> str:
    errors = np.abs(errors)
    return f"mean {errors.mean():.2f}, p99 {np.quantile(errors, 0.99):.0f}, max {errors.max()}"


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    eager, rows = load_model(folder), simulated_rows()
    sample = rows[::8]
    print(f"mean history: {stack_delay_rows(sample).lengths.mean():.1f} tokens")
    reference, exact = (scores(eager, sample, "cpu", nodes) for nodes in (len(CURVE_NODES), 64))
    for nodes in (4, 6, 8):
        errors = scores(eager, sample, "cpu", nodes) - exact
        print(f"{nodes} nodes against 64, in points: {describe(errors)}")
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            model = load_script(export_script(eager, dtype), device)
            errors = scores(model, sample, device, len(CURVE_NODES)) - reference
            print(f"{device} {dtype} against float32 on the CPU, in points: {describe(errors)}")
            for size in BATCH_SIZES[device]:
                seconds = seconds_per_batch(model, rows, size, device)
                each = seconds / size * 1e6
                print(f"  batch of {size:6}: {seconds * 1e3:7.3f} ms, {each:7.2f} µs a row")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
