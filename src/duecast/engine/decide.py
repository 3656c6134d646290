"""Turn steps and the model's estimates into scores, warnings and outcomes."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from duecast.core.forecasts import Forecast, FraudVerdict
from duecast.core.outcome import Outcome
from duecast.core.warnings import Thresholds, fraud_warning
from duecast.engine.estimates import Estimates, forecast_of
from duecast.engine.outbox import Outbox
from duecast.engine.outputs import (
    OutputRecord,
    OutputTopic,
    early_warning,
    retraining_outcome,
    score_update,
)
from duecast.engine.steps import Step


class Predicted(Struct):
    """From `predict` to `publish`."""

    steps: list[Step]
    estimates: Estimates
    shadows: dict[int, Forecast]  # by the index of the transaction's row
    verdicts: Iterator[FraudVerdict]


def decide(
    steps: Sequence[Step], predicted: Predicted, limits: Thresholds, outbox: Outbox
) -> dict[OutputTopic, Sequence[OutputRecord]]:
    """Also records each forecast and warning in its account."""
    scores, warnings, outcomes = [], [], []
    said, shadows, verdicts = predicted.estimates, predicted.shadows, predicted.verdicts
    for step in steps:
        account, aging = step.account, step.aging
        state, forecasts = account.record.warnings, account.record.forecasts
        assessment = said.assess(account.user_id, aging, step.index, step.row_index)
        account.record.status = assessment.status
        state.withheld = False
        changes = state.score(assessment.score, step.day, limits, step.hold_all)
        if aging.days_past_due or state.active:
            changes += state.past_due(aging, limits, step.hold_overdue)
        if step.unmatched or (state.active and step.restates):
            changes += state.unmatched(step.unmatched, step.hold_overdue)

        forecast = None
        if step.drawn:
            drawn_id = step.drawn.transaction.transaction_id
            forecast = forecast_of(said.delays.drawn[step.drawn_row_index], said.model_version)
            if shadows:
                forecast.shadow = shadows[step.drawn_row_index]
            forecast.fraud = next(verdicts, None)
            if forecast.fraud and forecast.fraud.flagged:
                changes.append(fraud_warning(drawn_id, forecast.fraud.score))
            forecasts.keep(drawn_id, forecast)
            if not (step.outcomes and any(_closes(each, drawn_id) for each in step.outcomes)):
                changes += state.drawn(step.drawn, forecast.p_late_30, limits)
        for outcome in step.outcomes:
            transaction_id, closed = outcome.transaction.transaction_id, outcome.closed
            made = forecasts.find(transaction_id, now_closed=closed)
            record = retraining_outcome(step, outcome, made)
            if not (step.restates and outbox.keep(account, record)):
                outcomes.append(record)
            if state.active and closed:
                changes += state.closed(transaction_id)

        for change in changes:
            warnings.append(early_warning(step, change, assessment))
        scores.append(score_update(step, assessment, forecast))
    return {"score-updated": scores, "early-warning": warnings, "retraining-outcomes": outcomes}


def _closes(outcome: Outcome, transaction_id: str) -> bool:
    return outcome.closed and outcome.transaction.transaction_id == transaction_id
