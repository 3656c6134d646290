from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from duecast.ledger.simulate_payments import simulate_payments
from duecast.models.fraud.config import EncoderConfig
from duecast.models.fraud.encoder import HashProjection
from duecast.models.fraud.pretrain import (
    CANDIDATES,
    candidate_mask,
    dispersion_penalty,
    prefix_future_pairs,
)
from duecast.models.fraud.targets import activity_target, future_summary
from duecast.models.fraud.train import load_encoder, pretrain_encoder, save_encoder
from duecast.models.fraud.window import attribute_code
from tests.support.fraud import FIELDS, QUICK, at, quick_plan

EDGES = np.array([1, 2, 3, 4, 5], np.float32)


def test_an_attribute_sets_one_bit_in_each_block_and_a_missing_one_none():
    projection = HashProjection(64, 256)
    projection.weight.data = torch.eye(256)
    present, missing = projection(torch.tensor([[attribute_code("a", "b")], [0]]).int())
    assert present.view(4, 64).sum(1).tolist() == [1, 1, 1, 1]
    assert not missing.any()


def test_a_summary_has_24_values_and_one_event_has_no_neighbours():
    summary = future_summary(np.array([[2.5, 3]], np.float32), np.array([[7]], np.int32), EDGES)
    assert len(summary) == 24
    assert summary[2:8] == [0, 0, 1, 0, 0, 0]
    assert summary[10:14] == [0, 1, 0, 0]
    assert summary[14:] == [0, 0, 0, 0, 1, 1, 0, 0, 1, 0]


def test_activity_has_25_values_over_three_windows():
    events = np.column_stack([np.full(200, 9), np.arange(200)]).astype(np.float32)
    target = activity_target(events, np.arange(200, dtype=np.int32)[:, None] % 2 + 1)
    assert len(target) == 25
    assert np.expm1(target[0:21:7]) == pytest.approx([75, 150, 200])
    assert target[3:5] == pytest.approx([2 / 75, 1])
    assert target[21] == pytest.approx(np.log(76 / 201))


def test_the_prefix_is_the_oldest_60_percent():
    payments = simulate_payments(1, days=1000, seed=3).head(101)
    payments = payments.with_columns(amount=pl.int_range(1, 102).cast(payments["amount"].dtype))
    pairs = prefix_future_pairs(payments, FIELDS, histories=1000, seed=0)
    assert pairs.prefixes[-1].events[1:, 0].tolist() == list(range(60, 0, -1))
    assert pairs.prefixes[0].events[1:, 0].tolist() == [1]


def test_candidates_are_the_most_alike_among_other_users():
    profiles, users = torch.arange(100.0)[:, None], torch.arange(100) // 2
    matched, unmatched = (candidate_mask(profiles, users, each) for each in (True, False))
    assert matched[0].nonzero()[:, 0].tolist() == [0, *range(2, 2 + CANDIDATES)]
    assert unmatched.sum(1).tolist() == matched.sum(1).tolist() == [1 + CANDIDATES] * 100
    assert not torch.equal(matched, unmatched)


def test_dispersion_penalises_only_a_collapse():
    assert dispersion_penalty(torch.ones(8, 4)) > 0.49
    assert dispersion_penalty(torch.arange(32.0).view(8, 4)) == 0


def test_pretraining_learns_without_labels_or_later_payments(tmp_path):
    payments, lines = simulate_payments(100, days=30), []
    config = replace(QUICK, encoder=EncoderConfig(histories=600, updates=60))
    plan = quick_plan(until=at(20), config=config, report=lines.append)
    save_encoder(pretrain_encoder(payments, plan), tmp_path / "encoder")
    contrast = float(lines[-1].split("contrast ")[1].split(",")[0])
    assert contrast < np.log(1 + CANDIDATES) - 0.1

    known = payments.filter(pl.col("created_at") < at(20)).drop("is_fraud")
    again = pretrain_encoder(known, plan).state_dict()
    torch.testing.assert_close(
        load_encoder(tmp_path / "encoder").state_dict(), again, rtol=0, atol=0
    )
