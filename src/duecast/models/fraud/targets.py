"""What pretraining predicts: statistics of a run of events, given newest first."""

import numpy as np
from numpy.typing import NDArray

from duecast.models.kind import Floats

Codes = NDArray[np.int32]

SUMMARY_SIZE, ACTIVITY_SIZE = 24, 25
ACTIVITY_WINDOWS = (75, 150, 300)
AGE_EDGES_DAYS = np.array([1, 7, 30], np.float32)
RAPID_MINUTES = 10


def future_summary(events: Floats, codes: Codes, amount_edges: Floats) -> list[float]:
    """8 values for amounts (5 edges), 6 for ages, 4 for regularity and 6 for attributes."""
    amounts, ages = events.T
    gaps = np.diff(ages) * 1440
    regularity = [0.0] * 4
    if len(gaps):
        variation = gaps.std() / (gaps.mean() + 1)
        regularity = [*_moments(gaps), variation, (gaps < RAPID_MINUTES).mean()]
    occupancy, change = _occupancy_and_change(codes)
    repeats_newest = ((codes == codes[0]) & (codes != 0)).mean()
    return [
        *_moments(amounts), *_histogram(amounts, amount_edges),
        *_moments(ages), *_histogram(ages, AGE_EDGES_DAYS),
        *regularity,
        occupancy.mean(), occupancy.max(), change.mean(), change.max(),
        repeats_newest, (codes == 0).mean(),
    ]  # fmt: skip


def activity_target(events: Floats, codes: Codes) -> list[float]:
    """7 values for each window, and the shortest window's first 4 less the longest's."""
    windows: list[list[float]] = []
    for size in ACTIVITY_WINDOWS:
        recent = events[:size]
        occupancy, change = _occupancy_and_change(codes[:size])
        spread, largest = _moments(recent[:, 0])[1], float(np.log1p(recent[:, 0].max()))
        windows.append(
            [*activity_profile(recent), occupancy.mean(), change.mean(), spread, largest]
        )
    return [*np.ravel(windows), *np.subtract(windows[0], windows[-1])[:4]]


def activity_profile(events: Floats) -> list[float]:
    """Volume, amount and timing: what would tell two users apart too easily."""
    return [np.log1p(len(events)), *np.log1p(events).mean(0)]


def _moments(values: Floats) -> tuple[float, float]:
    logs = np.log1p(values)
    return float(logs.mean()), float(logs.std())


def _histogram(values: Floats, edges: Floats) -> NDArray[np.float64]:
    return np.bincount(edges.searchsorted(values), minlength=len(edges) + 1) / len(values)


def _occupancy_and_change(codes: Codes) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each field: distinct values per event, and how often an event differs from the last."""
    ordered = np.sort(codes, 0)
    distinct = 1 + (ordered[1:] != ordered[:-1]).sum(0) - (codes == 0).any(0)
    return distinct / len(codes), (codes[1:] != codes[:-1]).sum(0) / max(len(codes) - 1, 1)
