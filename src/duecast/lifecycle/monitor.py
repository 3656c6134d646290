"""Live error, calibration and drift: each model's recent period against the one before it."""

from collections.abc import Mapping
from datetime import date
from typing import Literal

import polars as pl
from msgspec import Struct

from duecast.core.calendar import date_of
from duecast.evaluation.resampling import Estimate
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
from duecast.lifecycle.psi import PSI_LIMIT, psi
from duecast.lifecycle.score_check import StoredBook, compare_scores
from duecast.lifecycle.score_drift import ScoreHealth, score_health
from duecast.models.score.scorecard import Scorecard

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
    score: ScoreHealth | None  # of the serving model


def monitor(
    known: KnownOutcomes,
    book: StoredBook,
    scorecards: Mapping[str, Scorecard],
    serving: str | None,
    recent_days: int,
    reference_days: int,
) -> Health:
    """With no `serving` version, the model that made the newest prediction counts as serving.

    `scorecards` has those of the models that Triton serves, by version.
    """
    recent_from = known.end_day - recent_days
    reference_from = recent_from - reference_days
    debts = known.debts.filter(pl.col("due_day") >= reference_from)
    models = [
        _model_health(version, role, rows.unnest(predictions), recent_from, reference_from)
        for role, (column, predictions) in _COLUMNS.items()
        for (version,), rows in _by(debts, column)
    ]
    shadows = []
    for (shadow, beside), rows in _by(debts, "shadow_version", "model_version"):
        both = [scorecards[version] for version in (shadow, beside) if version in scorecards]
        scores = compare_scores(book.newest_answered(), *both) if len(both) == 2 else None
        delays = rows.unnest("shadow_delay"), rows.unnest("predicted_delay")
        shadows.append(compare_models(shadow, beside, *delays, scores))
    serving = serving or debts.select(_NEWEST_MODEL).item()
    own = [each for each in models if each.model_version == serving and each.status != "too_few"]
    score = score_health(book, scorecards[serving], recent_days) if serving in scorecards else None
    findings = next((each.findings for each in own if each.findings), [])
    findings = [*findings, *(score.findings if score else ())]
    if drift := bool(findings):
        verdict = f"Model {serving} has drifted. {' '.join(findings)}"
    elif own:
        verdict = f"Model {serving} shows no drift."
    else:
        verdict = "Too few of the serving model's predictions have come due to tell of drift."
    days = map(date_of, (reference_from, recent_from, known.end_day))
    return Health(
        drift, verdict, serving, next(days), next(days), next(days), models, shadows, score
    )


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
