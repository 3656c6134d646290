"""Turn steps and the model's estimates into scores, warnings and outcomes."""

from collections.abc import Sequence

from msgspec import Struct

from duecast.core.forecasts import Forecast, FraudVerdict
from duecast.core.warnings import Thresholds, WarningChange, fraud_warning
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
    verdicts: dict[int, FraudVerdict]  # by the index of its step


def decide(
    steps: Sequence[Step], predicted: Predicted, limits: Thresholds, outbox: Outbox
) -> dict[OutputTopic, Sequence[OutputRecord]]:
    """Also records each forecast and warning in its account."""
    scores, warnings, outcomes = [], [], []
    said, shadows, verdicts = predicted.estimates, predicted.shadows, predicted.verdicts
    for step in steps:
        account, aging = step.account, step.aging
        forecasts, forecast = account.record.forecasts, None
        assessment = said.assess(account.user_id, aging, step.index, step.row_index)
        account.record.status = assessment.status
        if step.drawn:
            drawn_id = step.drawn.transaction.transaction_id
            forecast = forecast_of(said.delays.drawn[step.drawn_row_index], said.model_version)
            if shadows:
                forecast.shadow = shadows[step.drawn_row_index]
            forecast.fraud = verdicts.get(step.index)
            forecasts.keep(drawn_id, forecast)
        for outcome in step.outcomes:
            made = forecasts.find(outcome.transaction.transaction_id, now_closed=outcome.closed)
            record = retraining_outcome(step, outcome, made)
            if step.restates:
                outbox.keep(account, step.claim.partition, record)
            else:
                outcomes.append(record)

        for change in _warning_changes(step, assessment.score, forecast, limits):
            outbox.keep(account, step.claim.partition, early_warning(step, change, assessment))
        if forecast and forecast.fraud and forecast.fraud.flagged:  # nothing ever undoes it
            change = fraud_warning(drawn_id, forecast.fraud.score)
            warnings.append(early_warning(step, change, assessment))
        scores.append(score_update(step, assessment, forecast))
    return {"score-updated": scores, "early-warning": warnings, "retraining-outcomes": outcomes}


def _warning_changes(
    step: Step, score: int, forecast: Forecast | None, limits: Thresholds
) -> list[WarningChange]:
    record, aging = step.account.record, step.aging
    state, backfill = record.warnings, step.backfill
    state.withheld = bool(backfill)
    if backfill and backfill.trusted_day is None:  # or it is the score of a history with holes
        state.note_score(score, step.day, limits)
    if backfill and backfill.published_sequence:  # what stands rests on events still to come
        return []
    changes = [] if backfill else state.score(score, step.day, limits, step.hold_all)
    if aging.days_past_due or state.active:
        changes += state.past_due(aging, limits, step.hold_overdue)
    if step.unmatched or (state.active and (step.restates or step.after_backfill is not None)):
        changes += state.unmatched(step.unmatched, step.hold_overdue)
    closed = {each.transaction.transaction_id for each in step.outcomes if each.closed}
    drawn = None if backfill else step.drawn
    if forecast and drawn and drawn.transaction.transaction_id not in closed:
        changes += state.drawn(drawn, forecast.p_late_30, limits)
    if (open_debts := step.after_backfill) is not None:
        for key, debt in open_debts.items():
            if debt and (made := record.forecasts.find(key)):
                changes += state.drawn(debt, made.p_late_30, limits)
        changes += state.closed(open_debts.__contains__)
    elif closed and state.active:
        changes += state.closed(lambda key: key not in closed)
    return changes
