"""The score just before a transaction, against how it went: Table 3 and Figures 3 to 8."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from duecast.evaluation.accuracy import RATE_DAYS
from duecast.evaluation.debts import judged_at
from duecast.evaluation.measures import decile
from duecast.evaluation.resampling import Sample

SCORE_EDGES = tuple(range(0, 1001, 25))
BUCKET_ENDS = (0, 5, 10, 30, 60, 90)  # the last day of each; one more bucket holds the rest
BUCKETS = (
    "0",
    *(f"{low + 1}\N{EN DASH}{high}" for low, high in pairwise(BUCKET_ENDS)),
    f"over {BUCKET_ENDS[-1]}",
)

_SCORE, _DELAY = pl.col("score_before"), pl.col("delay")


def judge_scores(tested: pl.DataFrame, window: int, seed: int) -> dict[str, Any]:
    scored = tested.drop_nulls("score_before").with_columns(
        decile=decile(_SCORE), weighted_delay=_DELAY * pl.col("utilization")
    )
    judged = judged_at(scored, window)
    sample = Sample(judged["user_id"], seed)
    score = judged["score_before"].cast(pl.Float64).to_numpy()
    return {
        "scored": len(scored),
        "judged": len(judged),
        "histogram": {
            "edges": SCORE_EDGES,
            "counts": np.histogram(scored["score_before"].to_numpy(), SCORE_EDGES)[0].tolist(),
        },
        "correlation": {
            name: sample.correlation(score, judged[name].to_numpy()).estimate()
            for name in ("delay", "weighted_delay")
        },
        "buckets": BUCKETS,
        "bucket_shares": _bucket_shares(judged_at(tested, window)["delay"]),
        "deciles": [
            _describe(group, window) for group in scored.sort("decile").partition_by("decile")
        ],
    }


def _describe(group: pl.DataFrame, window: int) -> dict[str, Any]:
    judged = judged_at(group, window)
    return {
        "decile": group["decile"][0],
        "lowest_score": group["score_before"].min(),
        "highest_score": group["score_before"].max(),
        "count": len(group),
        "mean_delay": judged["delay"].mean(),
        "mean_weighted_delay": judged["weighted_delay"].mean(),
        "delay_shares": _bucket_shares(judged["delay"]),
        "weighted_delay_shares": _bucket_shares(judged["weighted_delay"]),
        "bad_rates": {str(days): judged_at(group, days)["late"].mean() for days in RATE_DAYS},
    }


def _bucket_shares(delays: pl.Series) -> list[float | None]:
    buckets = np.searchsorted(BUCKET_ENDS, np.ceil(delays.to_numpy()))
    counts = np.bincount(buckets, minlength=len(BUCKETS)).tolist()
    return [count / len(delays) if len(delays) else None for count in counts]
