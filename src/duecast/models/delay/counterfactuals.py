"""The same users with one cause of risk taken away, so that the model can price each cause."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.tokens import Candidate, Context, Token
from duecast.models.delay.inputs import CURVE_NODES, USUAL, DelayInputs, quadrature
from duecast.models.kind import Floats

# Reasons need be only nearly right, and with the cause gone the curve is flatter.
NODES, WEIGHTS = quadrature(3)


class Counterfactuals(NamedTuple):
    """`inputs` has a row for each of `history_rows`, then for each of `overdue_rows`."""

    inputs: DelayInputs
    history_rows: NDArray[np.intp]  # every repayment made on time; for a newcomer, one made
    overdue_rows: NDArray[np.intp]  # all that is overdue paid on its due day


def counterfactuals_of(batch: DelayInputs) -> Counterfactuals:
    due_day, settled, delay = (
        batch.tokens[:, :, column] for column in (Token.DUE_DAY, Token.SETTLED, Token.DELAY)
    )
    overdue = (
        (settled == 0) & (due_day > 0) & (due_day < np.floor(batch.context[:, Context.NOW, None]))
    )
    has_overdue, is_new = overdue.any(1), batch.context[:, Context.SETTLED_COUNT] == 0
    history_rows = np.flatnonzero((delay > 0).any(1) | (is_new & ~has_overdue))
    overdue_rows = np.flatnonzero(has_overdue)
    rows, split = np.concatenate([history_rows, overdue_rows]), len(history_rows)
    tokens, lengths, context, candidates = (array[rows] for array in batch)

    punctual = tokens[:split]
    days_late = np.maximum(punctual[:, :, Token.DELAY], 0)
    punctual[:, :, Token.SETTLED] -= days_late
    punctual[:, :, Token.DELAY] -= days_late

    utilization, amount, terms, _ = candidates[:, USUAL].T
    new, now = np.flatnonzero(is_new[history_rows]), context[:, Context.NOW]
    first = [utilization, amount, now - terms, np.floor(now), now, np.zeros_like(now)]
    tokens[new] = 0
    tokens[new, 0], lengths[new], context[new, Context.SETTLED_COUNT] = (
        np.column_stack(first)[new],
        1,
        1,
    )

    _pay_when_due(tokens[split:], context[split:], overdue[overdue_rows])

    curve = candidates[:, : len(NODES)].copy()
    for column in (Candidate.UTILIZATION, Candidate.AMOUNT):
        curve[:, :, column] *= NODES / CURVE_NODES[: len(NODES)]
    return Counterfactuals(DelayInputs(tokens, lengths, context, curve), history_rows, overdue_rows)


def _pay_when_due(tokens: Floats, context: Floats, overdue: NDArray[np.bool_]) -> None:
    settled, now = tokens[:, :, Token.SETTLED], context[:, Context.NOW]
    settled += overdue * (tokens[:, :, Token.DUE_DAY] + 0.5)
    context[:, Context.SETTLED_COUNT] += overdue.sum(1)
    # With nothing overdue, the clock would not have moved the user past their last event.
    last_event = np.maximum(settled, tokens[:, :, Token.CREATED]).max(1)
    context[:, Context.NOW] = np.where(now % 1 == 0, last_event, now)
    order = np.where(settled > 0, settled, np.inf).argsort(1, kind="stable")
    tokens[:] = tokens[np.arange(len(tokens))[:, None], order]
