"""KMeans on users' states, how well the clusters stand apart, and a flat picture of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE

from duecast.models.kind import Floats

Labels = NDArray[np.intp]

SILHOUETTE_USERS = 5000  # its cost grows with the square
PICTURED_USERS = 1500
FEWEST_PICTURED = 5
NOISE = 1e-3  # padding a batch changes a state's last digits


class Indices(NamedTuple):
    silhouette: float | None = None
    calinski_harabasz: float | None = None
    davies_bouldin: float | None = None


def balanced(states: Floats) -> Floats:
    """Centred, with the last and the mean state scaled to count equally."""
    halves = np.hsplit(states - states.mean(0, np.float64), 2)
    spreads = [np.sqrt(half.var(0).sum()) for half in halves]
    scaled = [
        half / spread if spread > NOISE else np.zeros_like(half)
        for half, spread in zip(halves, spreads, strict=True)
    ]
    return np.hstack(scaled).astype(np.float32)


def cluster(points: Floats, most: int, seed: int) -> Labels:
    """Labels from 0 up. There are fewer than `most` when fewer users differ."""
    unclaimed, count = points, 0
    while count < most and len(unclaimed):
        unclaimed = unclaimed[np.abs(unclaimed - unclaimed[0]).max(1) > NOISE]
        count += 1
    labels = KMeans(count, n_init=10, random_state=seed).fit_predict(points)
    renumbered: Labels = np.unique(labels, return_inverse=True)[1]
    return renumbered


def indices(points: Floats, labels: Labels, seed: int) -> Indices:
    """They are defined only with two clusters or more, and more users than clusters."""
    some = _sample(len(points), SILHOUETTE_USERS, seed)
    if not 1 < len(set(labels[some])) < len(some):
        return Indices()
    return Indices(
        float(metrics.silhouette_score(points[some], labels[some])),
        float(metrics.calinski_harabasz_score(points, labels)),
        float(metrics.davies_bouldin_score(points, labels)),
    )


def picture(points: Floats, labels: Labels, seed: int) -> tuple[Floats, Labels] | None:
    """The t-SNE places and the labels of a sample of users."""
    some = _sample(len(points), PICTURED_USERS, seed)
    if len(some) < FEWEST_PICTURED or len(set(labels[some])) < 2:
        return None
    tsne = TSNE(perplexity=min(30, (len(some) - 1) / 3), max_iter=500, random_state=seed)
    return tsne.fit_transform(points[some]), labels[some]


def _sample(count: int, most: int, seed: int) -> Labels:
    return np.random.default_rng(seed).permutation(count)[:most]
