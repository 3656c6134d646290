import numpy as np
import pytest

from duecast.errors import DuecastError
from duecast.models.fraud.budget import BudgetThreshold

COUNT = 20_000
SEED_SCORES = ((np.arange(2000) + 0.5) / 2000).tolist()
TIME = np.linspace(0, 1, COUNT)
NOISE = np.random.default_rng(0).random(COUNT)
TRAFFIC = {
    "steady": NOISE,
    "rising": NOISE + 3 * TIME,
    "falling": NOISE - 3 * TIME,
    "jumps up late": NOISE + (TIME > 0.95),
    "collapses": NOISE * np.where(TIME > 0.6, 0.01, 1),
    "far below the seed": NOISE / 1000,
    "all tied": np.full(COUNT, 0.25),
    "three values": np.round(NOISE * 2),
    "always a record": TIME + 1,
    "always the lowest": -TIME,
}


def flags_of(scores, *options):
    threshold = BudgetThreshold(*options)
    return np.array([threshold.flag(score) for score in scores.tolist()])


@pytest.mark.parametrize("seed_scores", [SEED_SCORES, []], ids=["seeded", "unseeded"])
@pytest.mark.parametrize("traffic", TRAFFIC)
def test_the_share_stays_within_a_fifth_of_the_budget(traffic, seed_scores):
    assert 80 <= flags_of(TRAFFIC[traffic], 0.005, seed_scores).sum() <= 120


@pytest.mark.parametrize("budget", [0.005, 0.02, 0.1])
def test_it_is_the_riskiest_that_are_flagged(budget):
    flags = flags_of(NOISE, budget, SEED_SCORES)
    assert flags.mean() == pytest.approx(budget, rel=0.2)
    assert flags[NOISE.argsort()[-round(budget * COUNT) :]].mean() > 0.8


def test_the_seed_decides_the_first_payment():
    assert BudgetThreshold(0.005, SEED_SCORES).flag(0.999)
    assert not BudgetThreshold(0.005, SEED_SCORES).flag(0.99)


@pytest.mark.parametrize("budget", [0, 1, 5, float("nan")])
def test_a_budget_must_be_a_share(budget):
    with pytest.raises(DuecastError, match="between 0 and 1"):
        BudgetThreshold(budget)
