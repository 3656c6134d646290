"""The topics and their Avro schemas."""

import json
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from importlib.resources import files
from types import GenericAlias
from typing import Any, TypedDict

TRANSACTIONS = "transaction-created"
REPAYMENTS = "repayment-settled"
AMENDMENTS = "account-amended"
FRAUD_REPORTS = "fraud-reported"
SCORES = "score-updated"
WARNINGS = "early-warning"
OUTCOMES = "retraining-outcomes"
DECISIONS = "credit-decisions"
DEAD_LETTERS = "dead-letter"
CLOSED_LETTERS = "dead-letter-closed"
EXPORTS = "export-published"
ACCOUNT_INPUTS = (TRANSACTIONS, REPAYMENTS, AMENDMENTS)
INPUTS = (*ACCOUNT_INPUTS, FRAUD_REPORTS)
TOPICS = (*INPUTS, SCORES, WARNINGS, OUTCOMES, DECISIONS, DEAD_LETTERS, CLOSED_LETTERS, EXPORTS)


@cache
def schema_of(topic: str) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((files(__name__) / f"{topic}.avsc").read_bytes())
    return schema


@cache
def earlier_schemas() -> list[dict[str, Any]]:
    """Those that records of earlier releases name."""
    return [json.loads(file.read_bytes()) for file in (files(__name__) / "earlier").iterdir()]


@cache
def record_type(topic: str) -> Any:
    """A typed dict for the topic, so that JSON gives the same times, money and bytes as Avro."""
    fields = {field["name"]: _python_type(field["type"]) for field in schema_of(topic)["fields"]}
    return TypedDict(schema_of(topic)["name"], fields, total=False)  # type: ignore[operator]


def _python_type(avro: Any) -> Any:
    match avro:
        case ["null", inner]:
            return _python_type(inner) | None
        case {"type": "map", "values": inner}:
            return GenericAlias(dict, (str, _python_type(inner)))
        case {"logicalType": "timestamp-micros"}:
            return datetime
        case {"logicalType": "date"}:
            return date
        case {"logicalType": "decimal"}:
            return Decimal
        case "bytes":
            return bytes
    return Any
