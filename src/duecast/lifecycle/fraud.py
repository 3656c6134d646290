"""Promoting and rolling back the fraud model, which serves beside the delay model."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import msgspec

from duecast.core.events import NO_CURRENCY, Transaction
from duecast.errors import DuecastError
from duecast.fraud.folder import read_fraud_info
from duecast.fraud.promoted import POINTER_FACT, predict_on, read_fraud_pointer
from duecast.fraud.reports import ReportIndex
from duecast.fraud.view import fraud_view, stack_fraud_views
from duecast.inference.repository import triton_name
from duecast.inference.serving import Pointer
from duecast.lifecycle.lease import lease
from duecast.lifecycle.models import Models


def promote_fraud(models: Models, folder: Path) -> Pointer:
    info = read_fraud_info(folder)
    version, name = info.model_version, triton_name(info.model_version, "fraud")
    payment = Transaction("warm-up", "warm-up", datetime.now(UTC), Decimal(1), NO_CURRENCY)
    inputs = stack_fraud_views([fraud_view(b"", payment, ReportIndex(info.fields))])
    with lease(models.store):
        models.load_and_try(name, folder, lambda: predict_on(models.triton, version, [inputs]))
        models.store.set_fact(name, msgspec.json.encode(info).decode())
        before = read_fraud_pointer(models.store)
        after = before.promoted(version) if before else Pointer(version)
        models.store.set_fact(POINTER_FACT, after.to_text())
        for dropped in before.versions - after.versions if before else ():
            models.retire(triton_name(dropped, "fraud"))
    return after


def roll_back_fraud(models: Models) -> Pointer | None:
    """To the previous fraud model or, if there was none, to no fraud scoring."""
    with lease(models.store):
        before = read_fraud_pointer(models.store)
        if before is None:
            raise DuecastError("no fraud model is serving")
        after = Pointer(before.previous) if before.previous else None
        if after:
            models.load_and_try(triton_name(after.serving, "fraud"), None, lambda: None)
        models.store.set_fact(POINTER_FACT, after.to_text() if after else "")
    return after
