import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from duecast.evaluation.measures import calibration, decile
from duecast.evaluation.resampling import Estimate, Sample

rng = np.random.default_rng(0)
USERS = pl.Series(rng.integers(40, size=300)).cast(pl.String)
RISK = rng.integers(8, size=300) / 8
BAD = rng.random(300) < RISK


def test_statistics_agree_with_other_libraries():
    sample = Sample(USERS, 0)
    assert sample.auc(BAD, RISK).estimate().value == pytest.approx(roc_auc_score(BAD, RISK))
    assert sample.f1(BAD, RISK > 0.5).estimate().value == pytest.approx(f1_score(BAD, RISK > 0.5))
    pearson = sample.correlation(RISK, 1.0 * BAD).estimate().value
    assert pearson == pytest.approx(np.corrcoef(RISK, BAD)[0, 1])


def test_repeating_a_users_rows_does_not_narrow_the_interval():
    once = Sample(USERS, 0).auc(BAD, RISK).estimate()
    often = Sample(pl.concat([USERS] * 5), 0).auc(np.tile(BAD, 5), np.tile(RISK, 5)).estimate()
    assert once.low < once.value < once.high
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_the_interval_of_a_mean_is_the_textbook_one():
    values = np.random.default_rng(1).normal(size=400)
    mean = Sample(pl.Series(range(400)), 0).mean(values).estimate()
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_a_paired_difference_cancels_the_shared_noise():
    sample = Sample(USERS, 0)
    difference = (sample.mean(RISK + 0.001) - sample.mean(RISK)).estimate()
    assert (difference.low, difference.high) == pytest.approx((0.001, 0.001))


def test_what_the_data_cannot_give_is_none():
    sample = Sample(USERS, 0)
    assert sample.auc(np.zeros(300, bool), RISK).estimate() == Estimate(None)
    assert sample.correlation(np.full(300, 0.1), RISK).estimate() == Estimate(None)
    assert Sample(USERS[:0], 0).mean(RISK[:0]).estimate() == Estimate(None)
    assert Sample(pl.Series(["a", "b"]), 0).mean(np.array([1, 3])).estimate() == Estimate(2)


def test_equal_values_share_a_decile():
    assert pl.select(decile(pl.int_range(20))).to_series().to_list() == sorted([*range(1, 11)] * 2)
    points = calibration(pl.Series([True] * 5 + [False] * 15), pl.Series([0.5] * 19 + [0.0]))
    assert [(each["count"], each["observed"]) for each in points] == [(1, 0), (19, 5 / 19)]
