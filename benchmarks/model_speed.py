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

from duecast.core.account import Account
from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.score import score_of
from duecast.core.view import CURVE_NODES, View, quadrature, stack_views
from duecast.inference.export import export_script, load_model, load_script, predicting
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book

TIMED_SECONDS = 0.5
BATCH_SIZES = {"cpu": (1, 5, 64, 512), "cuda": (1, 5, 64, 512, 4096, 16_384)}


def simulated_views() -> list[View]:
    calendar, views = Calendar(ZoneInfo("UTC")), []
    for events in events_by_user(simulate_book(1200, seed=7)):
        account = Account(events[0].user_id, calendar)
        views += [added.view for added in map(account.add, events) if added and added.view]
    return sorted(views, key=lambda view: len(view[0]))


def run(model, inputs, device: str) -> np.ndarray:
    """From the host's memory and back, as a server would."""
    with predicting():
        return model(*(torch.from_numpy(each).to(device) for each in inputs)).cpu().numpy()


def seconds_per_batch(model, views: list[View], size: int, device: str) -> float:
    """The mean over batches from short histories to long, of each one's median time."""
    starts = np.linspace(0, len(views) - size, 33)[1::2].astype(int)
    clock = time.thread_time if device == "cpu" else time.perf_counter
    medians = []
    for start in starts:
        inputs, times = stack_views(views[start : start + size]), []
        while len(times) < 5 or sum(times) < TIMED_SECONDS / len(starts):
            began = clock()
            run(model, inputs, device)
            times.append(clock() - began)
        medians.append(statistics.median(times))
    return statistics.mean(medians)


def scores(model, views: list[View], device: str, nodes: int) -> np.ndarray:
    points, weights = quadrature(nodes)
    curves = run(model, stack_views(views, points), device)[:, :nodes, 0]
    return np.array([score_of(risk) for risk in curves @ weights / MAX_DELAY_DAYS])


def describe(errors: np.ndarray) -> str:
    errors = np.abs(errors)
    return f"mean {errors.mean():.2f}, p99 {np.quantile(errors, 0.99):.0f}, max {errors.max()}"


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    eager, views = load_model(folder), simulated_views()
    sample = views[::8]
    print(f"mean history: {stack_views(sample).lengths.mean():.1f} tokens")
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
                seconds = seconds_per_batch(model, views, size, device)
                each = seconds / size * 1e6
                print(f"  batch of {size:6}: {seconds * 1e3:7.3f} ms, {each:7.2f} µs a view")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
