"""The topics and their Avro schemas."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

TRANSACTIONS = "transaction-created"
REPAYMENTS = "repayment-settled"
FRAUD_REPORTS = "fraud-reported"
SCORES = "score-updated"
WARNINGS = "early-warning"
OUTCOMES = "retraining-outcomes"
DEAD_LETTERS = "dead-letter"
TOPICS = (TRANSACTIONS, REPAYMENTS, FRAUD_REPORTS, SCORES, WARNINGS, OUTCOMES, DEAD_LETTERS)


@cache
def schema_of(topic: str) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((files(__name__) / f"{topic}.avsc").read_bytes())
    return schema
