"""Turn steps and the model's estimates into scores, warnings and outcomes."""

from collections.abc import Iterator, Mapping, Sequence

from duecast.core.debt import Outcome
from duecast.core.forecasts import Forecast, FraudVerdict
from duecast.core.score import assess
from duecast.core.warnings import Thresholds, fraud_warning
from duecast.engine.estimates import Estimates
from duecast.engine.outputs import (
    OutputTopic,
    Published,
    Step,
    early_warning,
    retraining_outcome,
    score_update,
)


def decide(
    steps: Sequence[Step],
    estimates: Estimates,
    limits: Thresholds,
    shadows: Mapping[int, Forecast],
    verdicts: Iterator[FraudVerdict],
) -> dict[OutputTopic, Sequence[Published]]:
    """Also records each forecast and warning in its account."""
    scores, warnings, outcomes = [], [], []
    outlooks, drawn_delays, model_version = estimates
    for step in steps:
        account, standing, index = step.account, step.standing, step.view_index
        watch, forecasts = account.record.watch, account.record.forecasts
        assessment = assess(account.user_id, standing, outlooks[index], model_version)
        changes = watch.score(assessment.score, step.day, limits)
        if standing.days_past_due or watch.active:
            changes += watch.past_due(standing, limits, step.hold_overdue)

        forecast = None
        if step.drawn:
            mean_days, mean_log, median, late_5, late_30 = drawn_delays[step.drawn_view_index]
            forecast = Forecast(mean_days, mean_log, median, late_5, late_30, model_version)
            if shadows:
                forecast.shadow = shadows[step.drawn_view_index]
            forecast.fraud = next(verdicts, None)
            if forecast.fraud and forecast.fraud.flagged:
                changes.append(fraud_warning(step.cause_id, forecast.fraud.score))
            forecasts.keep(step.cause_id, forecast)
            if not (step.outcomes and any(_closes(each, step.cause_id) for each in step.outcomes)):
                changes += watch.drawn(step.drawn, late_30, limits)
        for outcome in step.outcomes:
            transaction_id, closed = outcome.transaction.transaction_id, outcome.closed
            made = forecasts.find(transaction_id, now_closed=closed)
            outcomes.append(retraining_outcome(step, outcome, made))
            if watch.active and closed:
                changes += watch.closed(transaction_id)

        for change in changes:
            warnings.append(early_warning(step, change, assessment))
        scores.append(score_update(step, assessment, forecast))
    return {"score-updated": scores, "early-warning": warnings, "retraining-outcomes": outcomes}


def _closes(outcome: Outcome, transaction_id: str) -> bool:
    return outcome.closed and outcome.transaction.transaction_id == transaction_id
