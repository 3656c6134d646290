"""The tokenizer: a book at one moment becomes model inputs, in training as in serving."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.book import Book
from duecast.core.debt import Debt
from duecast.core.tokens import (
    CANDIDATE_COLUMNS,
    CONTEXT_COLUMNS,
    OPEN_WINDOW,
    TOKEN_BYTES,
    TOKEN_COLUMNS,
    WINDOW_BYTES,
)

Floats = NDArray[np.float32]


def quadrature(count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Gauss-Legendre nodes and weights on 0..1, drawn toward 0, where log amounts bend a curve."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    even = (nodes + 1) / 2
    return even * (1 + 2 * even) / 3, weights / 2 * (1 + 4 * even) / 3


CURVE_NODES, CURVE_WEIGHTS = quadrature(8)  # for Eq. 10
USUAL, DRAWN = len(CURVE_NODES), len(CURVE_NODES) + 1  # the candidates that follow the nodes

_CONTEXT = len(CONTEXT_COLUMNS)
_pack_facts = struct.Struct(f"<{_CONTEXT + 3}f").pack
_NOTHING_DRAWN = bytes(TOKEN_BYTES)

# History tokens; then the context, scale, usual utilization, terms and the drawn debt's token.
View = tuple[bytes, bytes]


class ModelInputs(NamedTuple):
    tokens: Floats  # (batch, length, TOKEN_COLUMNS), zeros after each row's length
    lengths: NDArray[np.int32]  # (batch, 1)
    context: Floats  # (batch, CONTEXT_COLUMNS)
    candidates: Floats  # (batch, CURVE_NODES + usual + drawn, CANDIDATE_COLUMNS)


def view_of(book: Book, now: float, drawn: Debt | None = None) -> View:
    """What was known before `now`. A transaction sees neither itself nor others of its moment."""
    history, habit = book.history, book.habit
    tokens = [history.window[-WINDOW_BYTES:]]
    for _, created, token, _ in book.by_due_day:
        if created < now:
            tokens.append(token)
            if len(tokens) > OPEN_WINDOW:
                break
    facts = _pack_facts(now, history.count, habit.scale, habit.utilization, habit.terms)
    return b"".join(tokens), facts + (drawn.token if drawn else _NOTHING_DRAWN)


def stack_views(
    views: Sequence[View], utilizations: NDArray[np.float64] = CURVE_NODES
) -> ModelInputs:
    """Pad views into one batch whose candidates are `utilizations`, the usual and the drawn."""
    histories = [history for history, _ in views]
    sizes = np.fromiter(map(len, histories), np.int32, len(views))
    width = max(int(sizes.max()), TOKEN_BYTES)
    tokens = np.array(histories, f"S{width}").view(np.float32)  # numpy pads bytes with zeros
    facts = np.frombuffer(b"".join([row for _, row in views]), np.float32).reshape(len(views), -1)
    scale, usual, terms, utilization, amount, _, due_day = facts[:, _CONTEXT:-2].T

    candidates = np.zeros((len(views), len(utilizations) + 2, len(CANDIDATE_COLUMNS)), np.float32)
    candidates[:, :-2, 0] = utilizations
    candidates[:, -2, 0] = usual
    candidates[:, :-1, 1] = candidates[:, :-1, 0] * scale[:, None]
    candidates[:, :, 2] = terms[:, None]
    candidates[:, -1, 0], candidates[:, -1, 1], candidates[:, -1, 3] = utilization, amount, due_day
    return ModelInputs(
        tokens.reshape(len(views), -1, len(TOKEN_COLUMNS)),
        (sizes // TOKEN_BYTES)[:, None],
        facts[:, :_CONTEXT].copy(),
        candidates,
    )
