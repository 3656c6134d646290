"""Rows of the tokenizer become the arrays that the delay model takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.tokenizer import DelayRow, Fact
from duecast.core.tokens import TOKEN_BYTES, Candidate, Context, Token
from duecast.models.kind import Floats


def quadrature(count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Gauss-Legendre nodes and weights on 0..1, drawn toward 0, where log amounts bend a curve."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    even = (nodes + 1) / 2
    return even * (1 + 2 * even) / 3, weights / 2 * (1 + 4 * even) / 3


CURVE_NODES, CURVE_WEIGHTS = quadrature(8)  # for Eq. 10
USUAL, DRAWN = len(CURVE_NODES), len(CURVE_NODES) + 1  # the candidates that follow the nodes


class DelayInputs(NamedTuple):
    tokens: Floats  # (batch, length, Token), zeros after each row's length
    lengths: NDArray[np.int32]  # (batch, 1)
    context: Floats  # (batch, Context)
    candidates: Floats  # (batch, CURVE_NODES + usual + drawn, Candidate)


def stack_delay_rows(
    rows: Sequence[DelayRow], utilizations: NDArray[np.float64] = CURVE_NODES
) -> DelayInputs:
    """Pad rows into one batch whose candidates are `utilizations`, the usual and the drawn."""
    histories, count = [history for history, _ in rows], len(rows)
    sizes = np.fromiter(map(len, histories), np.int32, count)
    width = max(int(sizes.max()), TOKEN_BYTES)
    tokens = np.array(histories, f"S{width}").view(np.float32)  # numpy pads bytes with zeros
    facts = np.frombuffer(b"".join([each for _, each in rows]), np.float32).reshape(count, -1)
    drawn_token = facts[:, len(Fact) :]

    candidates = np.zeros((count, len(utilizations) + 2, len(Candidate)), np.float32)
    supposed, drawn = candidates[:, :-1], candidates[:, -1]
    supposed[:, :-1, Candidate.UTILIZATION] = utilizations
    supposed[:, -1, Candidate.UTILIZATION] = facts[:, Fact.USUAL_UTILIZATION]
    scale = facts[:, Fact.SCALE, None]
    supposed[:, :, Candidate.AMOUNT] = supposed[:, :, Candidate.UTILIZATION] * scale
    candidates[:, :, Candidate.TERMS] = facts[:, Fact.TERMS, None]
    drawn[:, Candidate.UTILIZATION] = drawn_token[:, Token.UTILIZATION]
    drawn[:, Candidate.AMOUNT] = drawn_token[:, Token.AMOUNT]
    drawn[:, Candidate.DUE_DAY] = drawn_token[:, Token.DUE_DAY]
    return DelayInputs(
        tokens.reshape(count, -1, len(Token)),
        (sizes // TOKEN_BYTES)[:, None],
        facts[:, : len(Context)].copy(),
        candidates,
    )
