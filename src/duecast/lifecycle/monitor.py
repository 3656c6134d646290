"""Live error, calibration and drift: each model's recent period against the one before it."""

from datetime import date
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from duecast.core.calendar import date_of
from duecast.evaluation.measures import Column, Estimate
from duecast.lifecycle.comparison import (
    ERRORS,
    FEWEST_JUDGED,
    LATE_DAYS,
    Comparison,
    compare_models,
    enough,
    judged_counts,
    measures,
)
from duecast.lifecycle.outcomes import KnownOutcomes

PSI_BINS, PSI_LIMIT = 10, 0.25
GAP_LIMIT = 0.02  # between the predicted and the observed share of late transactions

Role = Literal["serving", "shadow"]
Status = Literal["drift", "stable", "too_few"]
_COLUMNS: dict[Role, tuple[str, str]] = {
    "serving": ("model_version", "predicted_delay"),
    "shadow": ("shadow_version", "shadow_delay"),
}
_NEWEST_MODEL = pl.col("model_version").sort_by("created_day").drop_nulls().last()


class Period(Struct):
    judged: dict[int, int]  # by days late
    measures: dict[str, Estimate]


class ModelHealth(Struct):
    model_version: str
    role: Role  # in which it made these predictions
    status: Status
    findings: list[str]
    psi: float | None
    recent: Period
    reference: Period


class Health(Struct):
    drift: bool  # of the model that is serving
    verdict: str
    serving: str | None
    reference_from: date
    recent_from: date
    until: date
    models: list[ModelHealth]
    shadows: list[Comparison]


def monitor(
    known: KnownOutcomes, serving: str | None, recent_days: int, reference_days: int
) -> Health:
    """With no `serving` version, the model that made the newest prediction counts as serving."""
    recent_from = known.end_day - recent_days
    reference_from = recent_from - reference_days
    debts = known.debts.filter(pl.col("due_day") >= reference_from)
    models = [
        _model_health(version, role, rows.unnest(predictions), recent_from, reference_from)
        for role, (column, predictions) in _COLUMNS.items()
        for (version,), rows in _by(debts, column)
    ]
    shadows = [
        compare_models(shadow, beside, rows.unnest("shadow_delay"), rows.unnest("predicted_delay"))
        for (shadow, beside), rows in _by(debts, "shadow_version", "model_version")
    ]
    serving = serving or debts.select(_NEWEST_MODEL).item()
    own = [each for each in models if each.model_version == serving and each.status != "too_few"]
    drift = any(each.status == "drift" for each in own)
    if drift:
        findings = next(each.findings for each in own if each.findings)
        verdict = f"Model {serving} has drifted. {' '.join(findings)}"
    elif own:
        verdict = f"Model {serving} shows no drift."
    else:
        verdict = "Too few of the serving model's predictions have come due to tell of drift."
    days = map(date_of, (reference_from, recent_from, known.end_day))
    return Health(drift, verdict, serving, next(days), next(days), next(days), models, shadows)


def psi(reference: Column, recent: Column) -> float:
    """The population stability index, over the reference's deciles."""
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


def _by(debts: pl.DataFrame, *columns: str) -> list[tuple[tuple[str, ...], pl.DataFrame]]:
    return list(debts.drop_nulls(columns).sort(columns).group_by(columns, maintain_order=True))


def _model_health(
    version: str, role: Role, rows: pl.DataFrame, recent_from: int, reference_from: int
) -> ModelHealth:
    def split(day: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
        earlier = day.is_between(reference_from, recent_from - 1)
        return rows.filter(earlier), rows.filter(day >= recent_from)

    reference, recent = map(_period, split(pl.col("due_day")))
    findings = _findings(recent, reference)
    # Predictions need no outcome, so they count from the day on which they are made.
    before, now = (each["p_late_30"].to_numpy() for each in split(pl.col("created_day")))
    shift = psi(before, now) if min(len(before), len(now)) >= FEWEST_JUDGED else None
    if shift is not None and shift > PSI_LIMIT:
        findings.append(f"Its predictions have shifted (PSI {shift:.2f}).")
    known = enough("gap_5", recent.judged) and recent.measures["gap_5"].low is not None
    status: Status = "drift" if findings else "stable" if known else "too_few"
    return ModelHealth(version, role, status, findings, shift, recent, reference)


def _period(rows: pl.DataFrame) -> Period:
    estimates = {name: draws.estimate() for name, draws in measures(rows).items()}
    return Period(judged_counts(rows), estimates)


def _findings(recent: Period, reference: Period) -> list[str]:
    findings, now = [], recent.measures
    for days in LATE_DAYS:
        gap = now[f"gap_{days}"]
        if gap.low is None or gap.high is None or not enough(f"gap_{days}", recent.judged):
            continue
        if gap.low > GAP_LIMIT or gap.high < -GAP_LIMIT:
            observed, predicted = now[f"observed_{days}"].value, now[f"predicted_{days}"].value
            findings.append(
                f"{observed:.0%} of transactions were over {days} days late "
                f"where it expected {predicted:.0%}."
            )
    for name, label in ERRORS.items():
        ours, before = now[name], reference.measures[name]
        both = enough(name, recent.judged) and enough(name, reference.judged)
        if both and ours.low is not None and before.high is not None and ours.low > before.high:
            findings.append(f"{label}: up from {before.value:.3f} to {ours.value:.3f}.")
    return findings
