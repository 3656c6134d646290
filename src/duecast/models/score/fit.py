"""Fits a scorecard to a book's cases, starting from the prior and falling back on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from duecast.core.arrears import UsualDebts
from duecast.models.score.cases import LATE_DAYS, Case
from duecast.models.score.features import LOWEST, MOVED_BY_EARNINGS
from duecast.models.score.rating import features_on
from duecast.models.score.scorecard import (
    PIECES,
    POINTS_PER_LOG_ODDS,
    STEEPEST,
    Scorecard,
    Weights,
    log_odds,
    pieces_of,
    prior_scorecard,
    slopes_of,
)

UNITS = 12
STEPS, BATCH_CASES, LEARNING_RATE, WARM_UP_STEPS = 400, 1024, 0.03, 10
HALF_WEIGHT_CASES, FULL_WEIGHT_CASES = 150, 3000  # of the book beside the prior
PULL_CASES, LEAST_PULL = 10, 3e-4  # toward the starting weights
LEAST_LIKENESS = 0.01  # the pull of the answers' votes toward each other


class FittedScorecard(NamedTuple):
    scorecard: Scorecard
    cases: int
    own_weight: float  # of the book beside the prior, from 0 to 1


def fit_scorecard(cases: Sequence[Case], usual: UsualDebts) -> FittedScorecard:
    cases, prior = [case for case in cases if case.is_open(usual)], prior_scorecard().weights
    if not cases:
        return FittedScorecard(Scorecard.of(usual, prior), 0, 0.0)
    own = fit_weights(cases, usual, prior)
    share = (
        len(cases) / (len(cases) + HALF_WEIGHT_CASES) * (1 + HALF_WEIGHT_CASES / FULL_WEIGHT_CASES)
    )
    if share >= 1:
        return FittedScorecard(Scorecard.of(usual, own), len(cases), 1.0)
    # A weighted mean of two networks' log odds is one network with the units of both.
    both = Weights(
        np.vstack([own.slopes, prior.slopes]),
        np.vstack([own.shifts, prior.shifts]),
        np.vstack([own.bends, prior.bends]),
        np.hstack([share * own.votes, (1 - share) * prior.votes]),
        share * own.levels + (1 - share) * prior.levels,
    )
    return FittedScorecard(Scorecard.of(usual, both), len(cases), share)


def fresh_weights() -> Weights:
    slopes = torch.rand(UNITS, PIECES * len(LOWEST)).double().numpy() ** 4 * 0.3
    middle = pieces_of(np.zeros((len(LOWEST), 1)))
    return Weights(
        slopes,
        np.linspace(-2, 2, UNITS)[:, None] - slopes @ middle,
        np.resize([1.0, -1.0], UNITS)[:, None],
        np.tile(torch.rand(UNITS).double().numpy() * 2 / UNITS, (len(LATE_DAYS), 1)),
        np.zeros((len(LATE_DAYS), 1)),
    )


def fit_weights(
    cases: Sequence[Case], usual: UsualDebts, start: Weights, steps: int = STEPS
) -> Weights:
    """For all of `LATE_DAYS` together, since many books have few cases of 30."""
    values, fixed_points, _ = features_on(usual, [case.aging for case in cases])
    pieces = pieces_of(values)
    mean = pieces.mean(1, keepdims=True)  # without it, every slope would also move the level
    days_past_due = np.array([case.aging.days_past_due for case in cases])
    undecided = days_past_due[:, None] <= [*LATE_DAYS[:-1], np.inf]
    inputs, offsets, answers, counted = (
        torch.tensor(each, dtype=torch.float32)
        for each in (
            (pieces - mean).T.copy(),
            -fixed_points[:, None] / POINTS_PER_LOG_ODDS,
            [case.answers(usual) for case in cases],
            undecided,
        )
    )
    centred = start._replace(shifts=start.shifts + start.slopes @ mean)
    first = Weights(*(torch.tensor(each, dtype=torch.float32) for each in centred))
    weights = Weights(*(each.clone().requires_grad_() for each in first))._replace(
        bends=first.bends
    )
    optimizer = torch.optim.Adam([each for each in weights if each.requires_grad], fused=True)
    for step in range(steps):
        pace = min(1, 2 * (1 - step / steps), (step + 1) / WARM_UP_STEPS)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * pace
        rows = torch.randperm(len(cases))[:BATCH_CASES]
        odds = log_odds(weights, inputs[rows].T).T + offsets[rows]
        loss = functional.binary_cross_entropy_with_logits(
            odds, answers[rows], counted[rows], reduction="sum"
        )
        optimizer.zero_grad()
        (loss / len(rows) + _penalty(weights, first, len(cases))).backward()
        optimizer.step()
        for positive in (weights.slopes, weights.votes):
            positive.data.clamp_(min=0)
    fitted = Weights(*(each.detach().double().numpy() for each in weights))
    return fitted._replace(shifts=fitted.shifts - fitted.slopes @ mean)


def _penalty(weights: Weights, first: Weights, cases: int) -> Tensor:
    moved = (weights.slopes - first.slopes).square().sum() + (
        weights.votes - first.votes
    ).square().sum()
    unlike = (weights.votes - weights.votes.mean(0)).square().sum()
    steepness = slopes_of(weights).amax(0) @ torch.tensor(MOVED_BY_EARNINGS, dtype=torch.float32)
    too_steep = (steepness - 0.95 * STEEPEST).relu().square()
    pull = PULL_CASES / cases
    penalty: Tensor = (
        (LEAST_PULL + pull) * moved + (LEAST_LIKENESS + pull) * unlike + 0.1 * too_steep
    )
    return penalty
