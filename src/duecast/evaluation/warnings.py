"""Whether warnings came before the trouble, and how many came for nothing."""

from math import inf
from typing import Any

import polars as pl

from duecast.evaluation.debts import end_day_of, judged_at
from duecast.evaluation.resampling import Sample

LATE_DAYS = 30
ANY = "any"
_MONTH_DAYS = 365.25 / 12

_CREATED, _RAISED, _DUE = pl.col("created"), pl.col("raised"), pl.col("due_day")
_TURNS_LATE = _DUE + LATE_DAYS + 1  # the first day on which an unpaid debt is over 30 days late


def judge_warnings(
    warnings: pl.DataFrame, debts: pl.DataFrame, cutoff_day: int, seed: int
) -> dict[str, Any]:
    """Figures for all warnings, then by condition. `debts` has outcomes and `overdue` counts."""
    judged = judged_at(debts.filter(cutoff_day <= _CREATED), LATE_DAYS)
    sample, months = Sample(judged["user_id"], seed), _user_months(debts, cutoff_day)
    warnings = _with_verdicts(warnings.sort("raised", "user_id", "condition"), debts)
    groups = {ANY: warnings} | {
        group["condition"][0]: group
        for group in warnings.sort("condition", maintain_order=True).partition_by("condition")
    }
    return {
        "late": judged["late"].sum(),
        "late_from_clean": len(judged.filter("late", overdue=0)),
        "user_months": months,
        "by_kind": {
            name: _coverage(group, judged, sample)
            | _volume(group.filter(cutoff_day <= _RAISED), months, seed)
            for name, group in groups.items()
        },
    }


def _coverage(warnings: pl.DataFrame, judged: pl.DataFrame, sample: Sample) -> dict[str, Any]:
    """A transaction was warned of from the first moment of its life at which a warning stood."""
    in_force = warnings.select(
        "user_id", "raised", until=pl.col("cleared").cum_max().over("user_id")
    )
    rows = judged.join_asof(
        in_force, left_on="created", right_on="until", by="user_id", strategy="forward",
        allow_exact_matches=False, check_sortedness=False,
    ).with_columns(warned=pl.max_horizontal(_RAISED.fill_null(inf), _CREATED))  # fmt: skip
    late, warned = pl.col("late"), pl.col("warned")
    by_due, by_day_30 = warned < _DUE + 1, warned < _DUE + LATE_DAYS
    shares = {
        "warned_by_due_date": (by_due, late),
        "warned_by_due_date_from_clean": (by_due, late & (pl.col("overdue") == 0)),
        "warned_before_day_30": (by_day_30, late),
        "others_warned_by_due_date": (by_due, ~late),
    }
    figures: dict[str, Any] = {
        name: sample.ratio(*rows.select(hit=hit & among, among=among).to_numpy().T).estimate()
        for name, (hit, among) in shares.items()
    }
    lead = rows.filter(late & by_day_30).select((_TURNS_LATE - warned).median()).item()
    return figures | {"median_lead_days": lead}


def _volume(warnings: pl.DataFrame, user_months: float, seed: int) -> dict[str, Any]:
    decided = warnings.filter("decided")
    precision = Sample(decided["user_id"], seed).mean(decided["borne_out"].to_numpy())
    return {
        "raised": len(warnings),
        "decided": len(decided),
        "precision": precision.estimate(),
        "per_100_users_a_month": 100 * len(warnings) / user_months if user_months else None,
    }


def _with_verdicts(warnings: pl.DataFrame, debts: pl.DataFrame) -> pl.DataFrame:
    """A warning is borne out if a debt open at the time went on to pass 30 days late.

    It is decided once every such debt has had the time to.
    """

    def during(some: pl.DataFrame, end: pl.Expr) -> pl.Series:
        spans = some.select("user_id", "created", end=end.cum_max().over("user_id"))
        latest = warnings.join_asof(
            spans, left_on="raised", right_on="created", by="user_id", check_sortedness=False
        )
        return (latest["end"] > latest["raised"]).fill_null(False)

    return warnings.with_columns(
        borne_out=during(judged_at(debts, LATE_DAYS).filter("late"), _TURNS_LATE),
        decided=~during(debts.filter(pl.col("watched") <= LATE_DAYS), pl.col("settled")),
    )


def _user_months(debts: pl.DataFrame, cutoff_day: int) -> float:
    """The time from the cutoff on during which users owed anything, summed over users."""
    end = pl.col("settled").clip(cutoff_day, end_day_of(debts))
    covered = end.cum_max().shift(fill_value=cutoff_day).over("user_id")
    days = debts.select((end - pl.max_horizontal(_CREATED, covered)).clip(0).sum()).item()
    return float(days) / _MONTH_DAYS
