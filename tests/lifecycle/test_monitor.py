import numpy as np
import polars as pl
import pytest

from duecast.cli.monitor_text import show_health
from duecast.core.forecasts import Forecast
from duecast.core.tokens import DelayOutput
from duecast.engine.embedded import CallbackPublisher, EmbeddedEngine
from duecast.lifecycle.comparison import compare_models
from duecast.lifecycle.monitor import monitor
from duecast.lifecycle.outcomes import gather
from duecast.lifecycle.psi import psi
from duecast.lifecycle.score_check import sample_book
from duecast.models.score.scorecard import Scorecard, prior_scorecard
from tests.support.engine import Harness
from tests.support.events import UTC_CALENDAR, draw, repay

DAYS, DRAWS_A_DAY = 300, 5


class Constant:
    """Says that a fifth of transactions will be very late. As a shadow, that three fifths will."""

    model_version, shadow_version = "fifth", "three-fifths"
    scorecard = prior_scorecard()

    def predict(self, batches):
        answer = np.float32([0.2 * column.name.startswith("P_") for column in DelayOutput])
        return [np.tile(answer, (*batch.candidates.shape[:2], 1)) for batch in batches]

    def shadow_forecasts(self, views):
        return [Forecast(0, 0, 50, 0.6, 0.6, self.shadow_version) for _ in views]


def stream(late_fifths, shadow=None):
    """Each day, `late_fifths(day)` of five transactions will be 60 days late."""
    run, events = Harness(predictor=Constant()), []
    publisher = CallbackPublisher(lambda topic, records: run.outputs[topic].extend(records))
    run.engine = EmbeddedEngine(
        run.store, Constant(), publisher, run.settings, replay=True, shadow=shadow
    )
    run.engine.claim([0])
    for number in range(DAYS * DRAWS_A_DAY):
        (day, nth), user = divmod(number, DRAWS_A_DAY), f"u{number % 301}"
        events.append(draw(f"t{number}", day, terms=10, user=user))
        events.append(repay(f"t{number}", day + (70 if nth < late_fifths(day) else 9), user=user))
    end = events[-2].at_us
    run.send(*sorted((event for event in events if event.at_us <= end), key=lambda e: e.order))
    run.engine.save()
    return run


def health_of(run, serving=None, scorecards=None):
    known = gather(run.store, run.outcomes, UTC_CALENDAR, run.engine.clocks[0].day)
    return monitor(
        known, sample_book(run.store, UTC_CALENDAR, 0), scorecards or {}, serving, 90, 180
    )


@pytest.fixture(scope="module")
def steady():
    return stream(lambda day: 1)


@pytest.fixture(scope="module")
def shifted():
    return stream(lambda day: 1 if day < 200 else 3, shadow=Constant())


def test_slow_payers_count_before_they_have_an_outcome(steady):
    health = health_of(steady)
    [model] = health.models
    assert (health.drift, health.verdict) == (False, "Model fifth shows no drift.")
    assert model.psi == pytest.approx(0, abs=0.01)
    for days in (5, 30):
        assert model.recent.judged[days] == (90 - days) * DRAWS_A_DAY
        assert model.recent.measures[f"observed_{days}"].value == pytest.approx(0.2)
        assert model.recent.measures[f"brier_{days}"].value == pytest.approx(0.16)
    assert model.recent.measures["mae_30"].value == pytest.approx(6)


def test_a_shift_is_drift_for_the_model_that_misses_it(shifted, capsys):
    health = health_of(shifted)
    assert health.drift
    assert "60% of transactions were over 5 days late where it expected 20%" in health.verdict
    assert [(each.role, each.status) for each in health.models] == [
        ("serving", "drift"),
        ("shadow", "stable"),
    ]
    [contest] = health.shadows
    assert (contest.challenger, contest.incumbent) == ("three-fifths", "fifth")
    assert not health_of(shifted, serving="three-fifths").drift
    show_health(health)
    assert health.verdict in capsys.readouterr().out


def test_a_model_with_no_outcomes_yet_is_not_called_stable(steady):
    assert health_of(steady, serving="new").verdict.startswith("Too few")


def test_a_shadow_changes_no_output_but_its_own_fields(steady):
    shadowed = stream(lambda day: 1, shadow=Constant())
    assert (shadowed.scores, shadowed.warnings) == (steady.scores, steady.warnings)
    assert {each["shadow_version"] for each in shadowed.outcomes} == {"three-fifths"}
    blank = {"shadow_version": None, "shadow_delay": None}
    assert [each | blank for each in shadowed.outcomes] == steady.outcomes
    assert health_of(shadowed).shadows[0].finding == "worse"


def test_a_score_that_no_longer_means_its_chance_is_drift(steady, capsys):
    prior = prior_scorecard()
    hopeful = Scorecard.of(prior.usual, prior.weights._replace(levels=prior.weights.levels - 9))
    health = health_of(steady, scorecards={"fifth": hopeful})
    assert health.drift
    assert f"{health.score.bad / health.score.cases:.1%} of users fell behind" in health.verdict
    show_health(health)
    assert "PSI of the score" in capsys.readouterr().out


def test_a_model_with_better_delays_and_a_worse_score_is_not_better(shifted):
    prior = prior_scorecard()
    hopeful = Scorecard.of(prior.usual, prior.weights._replace(levels=prior.weights.levels - 9))
    [contest] = health_of(shifted, scorecards={"fifth": prior, "three-fifths": hopeful}).shadows
    assert (contest.score.worse, contest.score.better) == (True, False)
    debts = gather(shifted.store, shifted.outcomes, UTC_CALENDAR, 0).debts.unnest("predicted_delay")
    exact = debts.with_columns(p_late_5=(pl.col("delay") > 5).cast(pl.Float64))
    findings = [
        compare_models("a", "b", exact, debts, each).finding for each in (None, contest.score)
    ]
    assert findings == ["better", "mixed"]


def test_psi_is_finite_when_bins_are_empty():
    even = np.linspace(0, 1, 10_000)
    assert psi(even, even) == 0
    squeezed = np.concatenate([even[:5000]] * 3 + [even[5000:]])
    assert psi(even, squeezed) == pytest.approx(0.25 * np.log(3), abs=1e-3)
    for reference, recent in ((even, even + 5), (even * 0, even + 1), (even * 0, even - 2)):
        assert 1 < psi(reference, recent) < np.inf
