"""The records that the engine publishes, shaped as their schemas in schemas/."""

from datetime import datetime
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct

from duecast.core.account import Account
from duecast.core.debt import Debt, Outcome
from duecast.core.events import FraudReport, Transaction
from duecast.core.log import Forecast
from duecast.core.score import Assessment
from duecast.core.standing import Standing
from duecast.core.warnings import Change

RECORD_FORMAT = 1

Output = dict[str, Any]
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


def output_id(*parts: str) -> str:
    """Made of what the output is about, so it is the same on every redelivery."""
    return blake2b("\0".join(parts).encode(), digest_size=16).hexdigest()


def score_update(step: Step, assessment: Assessment, forecast: Forecast | None) -> Output:
    user_id, amounts = step.account.user_id, step.standing.open_amounts
    fraud = forecast.fraud if forecast else None
    return {
        "id": output_id(user_id, step.cause, step.cause_id),
        "format": RECORD_FORMAT,
        "sequence": step.sequence,
        "as_of": step.as_of,
        "cause": step.cause,
        **assessment,
        "other_open_amounts": {
            currency: amount
            for currency, amount in amounts.items()
            if currency != step.standing.currency and amount
        },
        "active_warnings": list(step.account.record.watch.active),
        "transaction_id": step.cause_id if forecast else None,
        "predicted_delay": _predicted_delay(forecast),
        "fraud_score": fraud and fraud.score,
        "fraud_model_version": fraud and fraud.model_version,
    }


def early_warning(step: Step, change: Change, assessment: Assessment) -> Output:
    user_id, alert = step.account.user_id, change.alert
    warning_id = output_id(user_id, change.condition, str(alert.episode))
    return {
        "id": output_id(warning_id, change.state),
        "format": RECORD_FORMAT,
        "warning_id": warning_id,
        "user_id": user_id,
        "sequence": step.sequence,
        "as_of": step.as_of,
        "state": change.state,
        "kind": alert.kind,
        "condition": change.condition,
        "severity": alert.severity,
        "message": change.message,
        "evidence": change.evidence,
        "transaction_id": alert.transaction_ids[0] if alert.transaction_ids else None,
        "score": assessment["score"],
        "model_version": assessment["model_version"],
    }


def retraining_outcome(step: Step, outcome: Outcome) -> Output:
    transaction = outcome.transaction
    forecast = step.account.record.forecasts.get(transaction.transaction_id)
    paid = outcome.settled_at and int(outcome.settled_at.timestamp())
    version = f"{outcome.status} {outcome.delay_days} {outcome.reversals} {paid}"
    return {
        "id": output_id(transaction.user_id, transaction.transaction_id, version),
        "format": RECORD_FORMAT,
        "user_id": transaction.user_id,
        "sequence": outcome.sequence,
        "as_of": step.as_of,
        "transaction_id": transaction.transaction_id,
        "outcome": outcome.status,
        "delay_days": outcome.delay_days,
        "settled_at": outcome.settled_at,
        **_what_was_known(transaction, forecast),
    }


def fraud_outcome(
    report: FraudReport, transaction: Transaction | None, forecast: Forecast | None
) -> Output:
    """Stands beside the transaction's repayment outcome, which it does not replace."""
    return {
        "id": output_id(report.user_id, report.transaction_id, report.kind),
        "format": RECORD_FORMAT,
        "user_id": report.user_id,
        "sequence": 0,
        "as_of": report.reported_at,
        "transaction_id": report.transaction_id,
        "outcome": report.kind,
        "delay_days": None,
        "settled_at": None,
        **_what_was_known(transaction, forecast),
    }


def _what_was_known(transaction: Transaction | None, forecast: Forecast | None) -> Output:
    shadow, fraud = (forecast.shadow, forecast.fraud) if forecast else (None, None)
    return {
        "created_at": transaction and transaction.created_at,
        "due_at": transaction and transaction.due_at,
        "amount": transaction and transaction.amount,
        "currency": transaction and transaction.currency,
        "credit_limit": transaction and transaction.credit_limit,
        "predicted_delay": _predicted_delay(forecast),
        "model_version": forecast and forecast.model_version,
        "shadow_delay": _predicted_delay(shadow),
        "shadow_version": shadow and shadow.model_version,
        "fraud_score": fraud and fraud.score,
        "fraud_model_version": fraud and fraud.model_version,
    }


def _predicted_delay(forecast: Forecast | None) -> dict[str, float] | None:
    if forecast is None:
        return None
    return {
        "expected_delay_days": forecast.mean_days,
        "expected_log_delay": forecast.mean_log,
        "median_delay_days": forecast.median_days,
        "p_late_5": forecast.p_late_5,
        "p_late_30": forecast.p_late_30,
    }
