"""The population stability index: how far a distribution has moved."""

import numpy as np

from duecast.evaluation.resampling import Column

PSI_BINS, PSI_LIMIT = 10, 0.25


def psi(reference: Column, recent: Column) -> float:
    """Over the reference's deciles."""
    edges = np.unique(np.quantile(reference, np.arange(1, PSI_BINS) / PSI_BINS))
    # A value that fills a decile gets a bin to itself, so that a move to either side shows.
    edges = np.union1d(edges, np.nextafter(edges, np.inf)[_is_common(edges, reference)])

    def shares(values: Column) -> Column:
        bins = np.searchsorted(edges, values, "right")
        counts = np.bincount(bins, minlength=len(edges) + 1) + 0.5  # keeps an empty bin finite
        return np.asarray(counts / counts.sum())

    before, now = shares(reference), shares(recent)
    return float(((now - before) * np.log(now / before)).sum())


def _is_common(edges: Column, values: Column) -> Column:
    return np.array([(values == edge).mean() >= 1 / PSI_BINS for edge in edges])
