"""Prefix-Future Contrast: tell a history's own future from those of similarly active users."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from duecast.models.fraud.config import EncoderConfig
from duecast.models.fraud.encoder import HistoryEncoder
from duecast.models.fraud.examples import replay
from duecast.models.fraud.inputs import FraudRow
from duecast.models.fraud.optimise import Descent, tensors_of, updates_for
from duecast.models.fraud.targets import (
    ACTIVITY_SIZE,
    SUMMARY_SIZE,
    activity_profile,
    activity_target,
    future_summary,
)
from duecast.models.training import Report

PREFIX_SHARE = 0.6
MIN_HISTORIES = 32
BATCH, CANDIDATES, TEMPERATURE = 128, 15, 0.1
MIN_SPREAD = 0.5
PASSES = 30


@dataclass(frozen=True)
class Pairs:
    """Prefixes, and for each its standardised targets."""

    prefixes: list[FraudRow]
    users: Tensor
    amounts: Tensor
    summaries: Tensor
    profiles: Tensor  # of the future
    activities: Tensor  # of the prefix


def prefix_future_pairs(
    payments: pl.DataFrame, fields: Sequence[str], histories: int, seed: int
) -> Pairs | None:
    """Splits the histories of a sample of payments. None if too few have two earlier ones."""
    earlier = payments.select(pl.col("created_at").rank("min").over("user_id") - 1).to_series()
    rows = np.flatnonzero(earlier.to_numpy() >= 2)
    wanted = np.zeros(len(payments), np.bool_)
    wanted[np.random.default_rng(seed).permutation(rows)[:histories]] = True
    amounts = payments["amount"].filter(wanted).cast(pl.Float32).to_numpy()
    if len(amounts) < MIN_HISTORIES:
        return None
    edges = np.quantile(amounts, np.arange(1, 6) / 6).astype(np.float32)

    prefixes, users, summaries, profiles, activities = [], [], [], [], []
    owners = payments["user_id"].filter(wanted).rank("dense")
    for user, model_row in zip(owners, replay(payments, fields, wanted, None), strict=True):
        length = len(model_row.events) - 1
        if length < 2:  # the window was full of payments of this same instant
            continue
        split = length - round(length * PREFIX_SHARE)
        codes = model_row.codes if fields else np.zeros((1 + length, 1), np.int32)
        # The prefix is the row that the future's first payment had.
        prefix = model_row.events[split:] - np.array([0, model_row.events[split, 1]], np.float32)
        future = slice(1, split + 1)
        prefixes.append(FraudRow(prefix, codes[split:], model_row.reports))
        users.append(user)
        summaries.append(future_summary(model_row.events[future], codes[future], edges))
        profiles.append(activity_profile(model_row.events[future]))
        activities.append(activity_target(prefix[1:], codes[split + 1 :]))
    targets = map(_standardised, (summaries, profiles, activities))
    return Pairs(prefixes, torch.tensor(users), torch.tensor(amounts), *targets)


def candidate_mask(profiles: Tensor, users: Tensor, matched: bool) -> Tensor:
    """[B, B]: each prefix's own future, and 15 of other users, the most alike or any."""
    distances = torch.cdist(profiles, profiles)
    if not matched:
        distances = torch.rand_like(distances)
    same_user = users[:, None] == users
    nearest = distances.masked_fill(same_user, torch.inf).argsort(stable=True)[:, :CANDIDATES]
    chosen = torch.zeros_like(same_user).scatter(1, nearest, True) & ~same_user
    return chosen.fill_diagonal_(True)


def dispersion_penalty(states: Tensor) -> Tensor:
    return (MIN_SPREAD - (states.var(0) + 1e-6).sqrt().mean()).relu()


def pretrain(
    pairs: Pairs, config: EncoderConfig, device: torch.device, report: Report
) -> HistoryEncoder:
    encoder, width = HistoryEncoder(config), config.width
    encoder.scale.fit(pairs.amounts)
    of_prefix, of_future = _projection(width, width), _projection(SUMMARY_SIZE, width)
    of_activity = nn.Linear(width, ACTIVITY_SIZE)
    modules = nn.ModuleList([encoder, of_prefix, of_future, of_activity]).to(device)
    updates = updates_for(len(pairs.prefixes), BATCH, PASSES, config.updates)
    descent = Descent([(list(modules.parameters()), config.learning_rate)], updates, 0.01)

    for update in range(1, updates + 1):
        rows = torch.randperm(len(pairs.prefixes))[:BATCH]
        states = encoder(*tensors_of([pairs.prefixes[row] for row in rows.tolist()], device)[:3])
        prefixes = nn.functional.normalize(of_prefix(states))
        futures = nn.functional.normalize(of_future(pairs.summaries[rows].to(device)))
        mask = candidate_mask(
            pairs.profiles[rows], pairs.users[rows], config.negatives == "matched"
        )
        scores = (prefixes @ futures.T / TEMPERATURE).masked_fill(~mask.to(device), -torch.inf)
        contrast = -scores.log_softmax(1).diagonal().mean()
        activity = nn.functional.smooth_l1_loss(
            of_activity(states), pairs.activities[rows].to(device)
        )
        descent.step(contrast + activity + dispersion_penalty(states))
        if update % 200 == 0 or update == updates:
            losses = f"contrast {contrast.item():.3f}, activity {activity.item():.3f}"
            report(f"pretraining update {update} of {updates}: {losses}")
    return encoder.cpu().eval()


def _projection(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * width), nn.GELU(), nn.Linear(2 * width, width))


def _standardised(rows: list[list[float]]) -> Tensor:
    values = torch.tensor(np.array(rows, np.float32))
    return ((values - values.mean(0)) / values.std(0).clamp(min=1e-3)).clamp(-5, 5)
