"""The transformer's chance of payment on each day, given that a debt is unpaid so far."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from duecast.core.arrears import DELINQUENT_AFTER_DAYS
from duecast.core.debt import DEFAULT_AFTER_DAYS
from duecast.core.tokenizer import DelayRow
from duecast.core.tokens import Candidate
from duecast.engine.estimates import in_batches_by_length
from duecast.errors import DuecastError
from duecast.inference.export import load_model
from duecast.models.delay.heads import SPAN_ENDS, DistributionHead
from duecast.models.delay.inputs import DRAWN, DelayInputs, stack_delay_rows
from duecast.models.kind import Floats
from duecast.models.torchscript import one_thread

WEEKS = 13

Doubles = NDArray[np.float64]
_ENDS = np.array(SPAN_ENDS, np.float64)


class PaymentTimes:
    def __init__(self, model: Path) -> None:
        self._model = load_model(model)
        if not isinstance(self._model.head, DistributionHead):
            raise DuecastError(
                f"the model in {model} predicts no distribution: train the default one"
            )

    def of(self, rows: Sequence[DelayRow], terms: pl.Series, days_late: pl.Series) -> pl.DataFrame:
        """The chances of payment in each week from tomorrow, and of passing 30 and 90 days late."""
        hazards = np.zeros((0, len(SPAN_ENDS)), np.float32)
        if rows:
            pairs, lengths = list(zip(rows, terms, strict=True)), [len(row[0]) for row in rows]
            hazards = in_batches_by_length(pairs, lengths, _stack, self._hazards)
        age = days_late.to_numpy().astype(np.float64)[:, None]
        limits = np.maximum(age, [DELINQUENT_AFTER_DAYS, DEFAULT_AFTER_DAYS])
        asked = np.hstack([age + 7 * np.arange(WEEKS + 1), limits])
        log_unpaid = log_survival(hazards.astype(np.float64), terms.to_numpy(), asked)
        unpaid = np.exp(log_unpaid - log_unpaid[:, :1])
        weekly = pl.Series(-np.diff(unpaid[:, : WEEKS + 1]), dtype=pl.Array(pl.Float64, WEEKS))
        return pl.DataFrame(
            {"weekly": weekly, "p_late_30": unpaid[:, -2], "p_default": unpaid[:, -1]}
        )

    def _hazards(self, batches: Sequence[DelayInputs]) -> list[Floats]:
        head = self._model.head
        assert isinstance(head, DistributionHead)
        with torch.inference_mode(), one_thread():
            states = (self._model.states(*map(torch.from_numpy, batch)) for batch in batches)
            return [head.hazards(each)[:, 0].numpy() for each in states]


def _stack(pairs: list[tuple[DelayRow, int]]) -> DelayInputs:
    """Each debt is the only candidate, on its own terms."""
    inputs = stack_delay_rows([row for row, _ in pairs])
    candidates = inputs.candidates[:, DRAWN, None].copy()
    candidates[:, 0, Candidate.TERMS] = [terms for _, terms in pairs]
    return inputs._replace(candidates=candidates)


def log_survival(hazards: Doubles, terms: NDArray[np.int32], days: Doubles) -> Doubles:
    """Of each debt being unpaid at the end of each of its `days` from the due day.

    A span's hazard is spread evenly over its days. The first begins at the debt's creation.
    """
    first = np.minimum(-terms - 1, _ENDS[0] - 1)[:, None]
    starts = np.hstack([first, np.broadcast_to(_ENDS[:-1], (len(terms), len(_ENDS) - 1))])
    per_span = np.log1p(-hazards.clip(0, 1 - 1e-6))
    passed = ((days[:, :, None] - starts[:, None]) / (_ENDS - starts)[:, None]).clip(0, 1)
    survival: Doubles = (passed * per_span[:, None]).sum(2)
    return survival
