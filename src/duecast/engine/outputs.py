"""The records that the engine publishes, shaped as their schemas in schemas/."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from hashlib import blake2s
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from duecast.core.events import FraudReported, TransactionCreated
from duecast.core.forecasts import Forecast
from duecast.core.outcome import Outcome
from duecast.core.score import Assessment
from duecast.core.units import SECOND_US, decimal_of, decimal_or_none, time_of, time_or_none
from duecast.core.warnings import ActiveWarning, WarningChange
from duecast.engine.steps import Step

RECORD_FORMAT = 1
EPOCHS_TOLD_APART = 4096
_EMPTY_DIGEST = blake2s(digest_size=16)  # copying it is faster than making one

Output = dict[str, Any]  # a record as its consumers see it
OutputTopic = Literal["score-updated", "early-warning", "retraining-outcomes"]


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
    active_warning_ids: list[str]
    incomplete: bool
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
    incomplete: bool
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
    incomplete: bool = False
    format: int = RECORD_FORMAT


OutputRecord = ScoreUpdate | EarlyWarning | RetrainingOutcome


def as_outputs(records: Sequence[Any]) -> list[Output]:
    outputs: list[Output] = msgspec.to_builtins(records, builtin_types=(datetime, Decimal, bytes))
    return outputs


def output_id(*parts: str) -> str:
    """Made of what the output is about, so it is the same on every redelivery."""
    digest = _EMPTY_DIGEST.copy()
    digest.update("\0".join(parts).encode())
    return digest.hexdigest()


def published_sequence(step: Step) -> int:
    """After a crash the same number of events may be other events, so the owner breaks ties.

    A score whose warnings are withheld comes before the one that releases them.
    """
    is_final = not step.account.record.warnings.withheld
    return (2 * step.sequence + is_final) * EPOCHS_TOLD_APART + step.claim.epoch % EPOCHS_TOLD_APART


def account_sequence(published: int) -> int:
    return published // (2 * EPOCHS_TOLD_APART)


def score_update(step: Step, assessment: Assessment, forecast: Forecast | None) -> ScoreUpdate:
    user_id, active = assessment.user_id, step.account.record.warnings.active
    added = (
        output_id(user_id, step.cause, step.cause_id),
        published_sequence(step),
        step.as_of,
        step.cause,
        list(active),
        [_warning_id(user_id, *each) for each in active.items()] if active else [],
        step.incomplete,
    )
    update = ScoreUpdate(*astuple(assessment) + added)
    if forecast and step.drawn:
        update.transaction_id = step.drawn.transaction.transaction_id
        _add_forecast(update, forecast)
    return update


def early_warning(step: Step, change: WarningChange, assessment: Assessment) -> EarlyWarning:
    user_id, warning = assessment.user_id, change.warning
    warning_id = _warning_id(user_id, change.condition, warning)
    return EarlyWarning(
        id=output_id(warning_id, change.state),
        warning_id=warning_id,
        user_id=user_id,
        sequence=published_sequence(step),
        as_of=step.as_of,
        state=change.state,
        kind=warning.kind,
        condition=change.condition,
        severity=warning.severity,
        message=change.message,
        evidence=change.evidence,
        transaction_id=warning.transaction_ids[0] if warning.transaction_ids else None,
        score=assessment.score,
        model_version=assessment.model_version,
        incomplete=step.incomplete,
    )


def retraining_outcome(
    step: Step, outcome: Outcome, forecast: Forecast | None
) -> RetrainingOutcome:
    user_id, transaction_id = step.account.user_id, outcome.transaction.transaction_id
    paid = outcome.settled_at_us and outcome.settled_at_us // SECOND_US
    restated = step.sequence if step.restates else 0  # which is above any debt's own sequence
    version = f"{outcome.status} {outcome.delay_days} {restated} {paid}"
    record = RetrainingOutcome(
        output_id(user_id, transaction_id, version),
        user_id,
        restated or outcome.sequence,
        step.as_of,
        transaction_id,
        outcome.status,
        outcome.delay_days,
        time_or_none(outcome.settled_at_us),
        incomplete=step.incomplete,
    )
    return _with_what_was_known(record, outcome.transaction, forecast)


def fraud_outcome(
    report: FraudReported, transaction: TransactionCreated | None, forecast: Forecast | None
) -> RetrainingOutcome:
    """Stands beside the transaction's repayment outcome, which it does not replace."""
    record = RetrainingOutcome(
        id=output_id(report.user_id, report.transaction_id, report.kind),
        user_id=report.user_id,
        sequence=0,
        as_of=time_of(report.at_us),
        transaction_id=report.transaction_id,
        outcome=report.kind,
    )
    return _with_what_was_known(record, transaction, forecast)


def _warning_id(user_id: str, condition: str, warning: ActiveWarning) -> str:
    warning.warning_id = warning.warning_id or output_id(user_id, condition, str(warning.episode))
    return warning.warning_id


def _with_what_was_known(
    record: RetrainingOutcome, transaction: TransactionCreated | None, forecast: Forecast | None
) -> RetrainingOutcome:
    if transaction:
        record.created_at = time_of(transaction.at_us)
        record.due_at = time_or_none(transaction.due_at_us)
        record.amount, record.currency = decimal_of(transaction.amount_e4), transaction.currency
        record.credit_limit = decimal_or_none(transaction.credit_limit_e4)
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
