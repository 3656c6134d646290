"""Which fraud model is in use, as `duecast model promote` stores it. Loads no torch."""

from collections.abc import Sequence
from functools import partial

import msgspec

from duecast.core.view import Floats
from duecast.errors import DuecastError
from duecast.fraud.folder import FORMAT, LAYOUT, FraudInfo
from duecast.fraud.serving import FraudScorer
from duecast.fraud.view import INPUT_NAMES, OUTPUT_NAME, FraudInputs
from duecast.inference.repository import triton_name
from duecast.inference.serving import Facts, Pointer, pointer_from
from duecast.inference.triton import TritonClient

POINTER_FACT = "fraud_models"  # each model's config.json is the fact named as it is in Triton


def read_fraud_pointer(store: Facts) -> Pointer | None:
    text = store.fact(POINTER_FACT)
    return pointer_from(text) if text else None


def promoted_scorer(store: Facts, triton: TritonClient, version: str, budget: float) -> FraudScorer:
    info = msgspec.json.decode(store.fact(triton_name(version, "fraud")) or "", type=FraudInfo)
    if (info.format, info.layout) != (FORMAT, LAYOUT):
        raise DuecastError(f"fraud model {version} takes other inputs than this duecast gives")
    return FraudScorer(info, partial(predict_on, triton, version), budget)


def predict_on(triton: TritonClient, version: str, batches: Sequence[FraudInputs]) -> list[Floats]:
    requests = [dict(zip(INPUT_NAMES, batch, strict=True)) for batch in batches]
    return triton.infer(triton_name(version, "fraud"), requests, OUTPUT_NAME)
