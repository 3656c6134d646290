"""A small network that cannot fall as a feature rises, and the book's usual debts. No torch."""

from base64 import b64decode, b64encode
from functools import cache, cached_property
from importlib.resources import files
from math import log, log1p
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, json

from duecast.core.arrears import UsualDebts
from duecast.models.score.features import (
    HIGHEST,
    LOWEST,
    MOST_POINTS_FOR_A_TRIFLE,
    MOVED_BY_EARNINGS,
    NEWCOMER,
    PRIOR_DEBTS,
    TRIFLE,
    features_of,
)
from duecast.models.score.totals import Doubles

EVEN_ODDS_SCORE, POINTS_PER_LOG_ODDS = 500, 50 / log(2)
PIECES = 4  # of each feature's range, each with its own slope
# A trifle moves no feature by more than the divisor.
STEEPEST = MOST_POINTS_FOR_A_TRIFLE / POINTS_PER_LOG_ODDS / log1p(TRIFLE / PRIOR_DEBTS)
PRIOR_ROLL_RATE, PRIOR_ROLL_DEBTS = 0.4, 10
PRIOR_FILE = "prior.json"

_EDGES = np.linspace(LOWEST, HIGHEST, PIECES + 1)[:, :, None]


class Weights(NamedTuple):
    slopes: Any  # (units, PIECES * features), at least 0
    shifts: Any  # (units, 1)
    bends: Any  # (units, 1): 1 for a convex unit, -1 for a concave one
    votes: Any  # (answers, units), at least 0
    levels: Any  # (answers, 1)


def pieces_of(features: Doubles) -> Doubles:
    """How far each feature has climbed each piece of its range: (PIECES * features, users)."""
    climbed = np.maximum(features, _EDGES[:-1])
    np.minimum(climbed, _EDGES[1:], out=climbed)
    return climbed.reshape(PIECES * len(features), -1)


def log_odds[Array: Any](weights: Weights, pieces: Array) -> Array:
    """Of each answer being yes. A unit's slope lies between 0 and 1."""
    units = weights.slopes @ pieces + weights.shifts
    units = units + weights.bends * (units * units + 1) ** 0.5
    odds: Array = weights.votes @ units / 2 + weights.levels
    return odds


def slopes_of(weights: Weights) -> Any:
    """The most that the last answer can rise along each piece: (PIECES, features)."""
    return (weights.votes[-1] @ weights.slopes).reshape(PIECES, -1)


class Scorecard(Struct, frozen=True, dict=True):
    usual: UsualDebts
    arrays: list[bytes]  # `Weights`, as float64. The last answer is that for 30 days
    roll_rate: float = PRIOR_ROLL_RATE  # of debts that pass 30 days late, the share that pass 90

    @classmethod
    def of(cls, usual: UsualDebts, weights: Weights) -> Scorecard:
        return cls(usual, [np.asarray(each, "<f8").tobytes() for each in weights])

    @cached_property
    def weights(self) -> Weights:
        """Lawful whatever was stored: none is negative, and earnings cannot move it too fast."""
        slopes, shifts, bends, votes, levels = (np.frombuffer(each, "<f8") for each in self.arrays)
        weights = Weights(
            slopes.reshape(len(shifts), PIECES * len(LOWEST)).clip(0),
            shifts[:, None],
            bends[:, None].clip(-1, 1),
            votes.reshape(len(levels), len(shifts)).clip(0),
            levels[:, None],
        )
        steepness = slopes_of(weights).max(0) @ MOVED_BY_EARNINGS
        return weights._replace(votes=weights.votes / max(steepness / STEEPEST, 1))

    @cached_property
    def newcomer_points(self) -> float:
        """Before the fixed terms."""
        return float(self.points(features_of(self.usual, NEWCOMER).values)[0])

    def points(self, features: Doubles) -> Doubles:
        weights = self.weights
        last = weights._replace(votes=weights.votes[-1:], levels=weights.levels[-1:])
        points: Doubles = (
            EVEN_ODDS_SCORE - POINTS_PER_LOG_ODDS * log_odds(last, pieces_of(features))[0]
        )
        return points

    def to_text(self) -> str:
        """Safe between quotes."""
        return b64encode(json.encode(self)).decode()

    @classmethod
    def from_text(cls, text: str) -> Scorecard:
        return json.decode(b64decode(text), type=cls)


@cache
def prior_scorecard() -> Scorecard:
    """Fitted to simulated payers alone, by `make prior`."""
    return json.decode((files(__package__) / PRIOR_FILE).read_bytes(), type=Scorecard)
