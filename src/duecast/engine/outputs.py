"""The records that the engine publishes, shaped as their schemas in schemas/."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from hashlib import blake2s
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from duecast.core.account import Account
from duecast.core.debt import Debt, Outcome
from duecast.core.events import FraudReport, Transaction
from duecast.core.forecasts import Forecast
from duecast.core.score import Assessment
from duecast.core.standing import Standing
from duecast.core.warnings import Change

RECORD_FORMAT = 1

Output = dict[str, Any]  # a record as its consumers see it
OutputTopic = Literal["score-updated", "early-warning", "retraining-outcomes"]


class Step(Struct, gc=False):
    """An account just after one event or clock tick, waiting for the model's answer."""

    account: Account
    cause: str
    cause_id: str
    as_of: datetime
    day: int
    sequence: int
    standing: Standing
    outcomes: list[Outcome]
    hold_overdue: bool
    view_index: int
    drawn: Debt | None = None
    drawn_view_index: int = 0


class PredictedDelay(Struct, gc=False):
    expected_delay_days: float
    expected_log_delay: float
    median_delay_days: float
    p_late_5: float
    p_late_30: float


class ScoreUpdate(Assessment, gc=False):
    id: str
    sequence: int
    as_of: datetime
    cause: str
    active_warnings: list[str]
    transaction_id: str | None = None
    predicted_delay: PredictedDelay | None = None
    fraud_score: float | None = None
    fraud_model_version: str | None = None
    format: int = RECORD_FORMAT


class EarlyWarning(Struct, gc=False):
    id: str
    warning_id: str
    user_id: str
    sequence: int
    as_of: datetime
    state: str
    kind: str
    condition: str
    severity: str
    message: str
    evidence: dict[str, float]
    transaction_id: str | None
    score: int
    model_version: str
    format: int = RECORD_FORMAT


class RetrainingOutcome(Struct, gc=False):
    id: str
    user_id: str
    sequence: int
    as_of: datetime
    transaction_id: str
    outcome: str
    delay_days: int | None = None
    settled_at: datetime | None = None
    created_at: datetime | None = None
    due_at: datetime | None = None
    amount: Decimal | None = None
    currency: str | None = None
    credit_limit: Decimal | None = None
    predicted_delay: PredictedDelay | None = None
    model_version: str | None = None
    shadow_delay: PredictedDelay | None = None
    shadow_version: str | None = None
    fraud_score: float | None = None
    fraud_model_version: str | None = None
    format: int = RECORD_FORMAT


Published = ScoreUpdate | EarlyWarning | RetrainingOutcome


def as_outputs(records: Sequence[Any]) -> list[Output]:
    outputs: list[Output] = msgspec.to_builtins(records, builtin_types=(datetime, Decimal, bytes))
    return outputs


def output_id(*parts: str) -> str:
    """Made of what the output is about, so it is the same on every redelivery."""
    return blake2s("\0".join(parts).encode(), digest_size=16).hexdigest()


def score_update(step: Step, assessment: Assessment, forecast: Forecast | None) -> ScoreUpdate:
    identity = output_id(assessment.user_id, step.cause, step.cause_id)
    added = identity, step.sequence, step.as_of, step.cause, list(step.account.record.watch.active)
    update = ScoreUpdate(*astuple(assessment) + added)
    if forecast:
        update.transaction_id = step.cause_id
        _add_forecast(update, forecast)
    return update


def early_warning(step: Step, change: Change, assessment: Assessment) -> EarlyWarning:
    user_id, alert = assessment.user_id, change.alert
    warning_id = output_id(user_id, change.condition, str(alert.episode))
    return EarlyWarning(
        id=output_id(warning_id, change.state),
        warning_id=warning_id,
        user_id=user_id,
        sequence=step.sequence,
        as_of=step.as_of,
        state=change.state,
        kind=alert.kind,
        condition=change.condition,
        severity=alert.severity,
        message=change.message,
        evidence=change.evidence,
        transaction_id=alert.transaction_ids[0] if alert.transaction_ids else None,
        score=assessment.score,
        model_version=assessment.model_version,
    )


def retraining_outcome(
    step: Step, outcome: Outcome, forecast: Forecast | None
) -> RetrainingOutcome:
    user_id, transaction_id = step.account.user_id, outcome.transaction.transaction_id
    paid = outcome.settled_at and int(outcome.settled_at.timestamp())
    version = f"{outcome.status} {outcome.delay_days} {outcome.reversals} {paid}"
    record = RetrainingOutcome(
        output_id(user_id, transaction_id, version),
        user_id,
        outcome.sequence,
        step.as_of,
        transaction_id,
        outcome.status,
        outcome.delay_days,
        outcome.settled_at,
    )
    return _with_what_was_known(record, outcome.transaction, forecast)


def fraud_outcome(
    report: FraudReport, transaction: Transaction | None, forecast: Forecast | None
) -> RetrainingOutcome:
    """Stands beside the transaction's repayment outcome, which it does not replace."""
    record = RetrainingOutcome(
        id=output_id(report.user_id, report.transaction_id, report.kind),
        user_id=report.user_id,
        sequence=0,
        as_of=report.reported_at,
        transaction_id=report.transaction_id,
        outcome=report.kind,
    )
    return _with_what_was_known(record, transaction, forecast)


def _with_what_was_known(
    record: RetrainingOutcome, transaction: Transaction | None, forecast: Forecast | None
) -> RetrainingOutcome:
    if transaction:
        record.created_at, record.due_at = transaction.created_at, transaction.due_at
        record.amount, record.currency = transaction.amount, transaction.currency
        record.credit_limit = transaction.credit_limit
    if forecast:
        record.model_version = forecast.model_version
        _add_forecast(record, forecast)
        if shadow := forecast.shadow:
            record.shadow_delay, record.shadow_version = _delay(shadow), shadow.model_version
    return record


def _add_forecast(record: ScoreUpdate | RetrainingOutcome, forecast: Forecast) -> None:
    record.predicted_delay = _delay(forecast)
    if fraud := forecast.fraud:
        record.fraud_score, record.fraud_model_version = fraud.score, fraud.model_version


def _delay(said: Forecast) -> PredictedDelay:
    return PredictedDelay(
        said.mean_days, said.mean_log, said.median_days, said.p_late_5, said.p_late_30
    )
