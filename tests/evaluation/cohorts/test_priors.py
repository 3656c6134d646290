"""How a file of priors acts on scores, in the stream and outside it."""

import json
import random
from contextlib import closing

import pytest

from duecast.config import Settings
from duecast.core.cohorts import Cohort, Priors
from duecast.core.profile import profile_of
from duecast.core.trust_scf import risk_of, score_of
from duecast.engine.embedded import CallbackPublisher, replay
from duecast.engine.estimates import assess_profiles
from duecast.errors import DuecastError
from duecast.queries.answers import Draw
from duecast.queries.service import open_queries
from duecast.state.sqlite import SqliteStore
from tests.support.engine import FormulaPredictor, Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay, reverse

PRIORS = Priors(
    ["sector", "size"],
    [Cohort(("café", "small"), 80, 6.0, 450), Cohort(("café", "large"), 80, 0.5, 540)],
)
SMALL, LARGE = ({"sector": "café", "size": size} for size in ("small", "large"))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "priors.json").write_bytes(PRIORS.to_json())
    return tmp_path / "priors.json"


def score_after(file, *events):
    harness = Harness(kickstart=file)
    assert not harness.send(*events)
    return harness.latest()["trust_scf_score"]


@pytest.mark.parametrize(
    ("attributes", "score"),
    [
        (SMALL | {"terminal": "7"}, 450),
        ({"sector": " CAFE\u0301", "size": "Large"}, 540),
        ({"sector": "mining", "size": "small"}, 500),
        ({"sector": "café"}, 500),
        (None, 500),
    ],
)
def test_a_newcomer_starts_at_the_cohorts_score(file, attributes, score):
    assert score_after(file, draw("a", 0, attributes=attributes)) == score


def test_no_attribute_is_used_by_default():
    assert score_after(None, draw("a", 0, attributes=SMALL)) == 500


def test_actual_risk_adds_to_the_prior(file):
    harness = Harness(kickstart=file)
    harness.send(draw("a", 0, 500, attributes=SMALL))
    harness.advance(48)
    assert harness.latest()["trust_scf_score"] == score_of(risk_of(450) + 0.5 * 18 / 180)


def test_the_prior_ends_with_a_first_settlement_and_returns_if_that_is_reversed(file):
    paid = repay("a", 5)
    events = [draw("a", 0, attributes=SMALL), paid, draw("b", 6, attributes=SMALL)]
    assert score_after(file, *events) == score_after(None, *events) > 600
    assert score_after(file, *events, reverse(paid, 7)) == 450


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_value_counts_in_any_order_and_from_the_archive(file, seed):
    named = [draw("a", 0, 1, attributes=SMALL), draw("b", 0.001, 1, attributes={"size": "large"})]
    events = [draw(f"t{n}", 0.01 + n / 1000, 1) for n in range(260)]
    harness, rng = Harness(kickstart=file), random.Random(seed)
    rng.shuffle(named)
    harness.send(*named[:seed], *events)
    harness.restart()
    harness.send(*named, draw("last", 1, 1))
    assert harness.account().record.chunk_ids
    assert harness.latest()["trust_scf_score"] == 540


def test_an_account_holds_few_attributes():
    harness = Harness()
    harness.send(*(draw(f"t{n}", n / 100, attributes={f"a{n}": "x"}) for n in range(100)))
    assert 0 < len(harness.account().profile.attributes) <= 64


def test_a_cohort_moves_the_score_until_half_a_usual_debt_is_repaid(file):
    def gap(attributes, *later):
        runs = Harness(kickstart=file), Harness()
        for run in runs:
            run.send(draw("a", 0, 1000, attributes=attributes), *later)
        return runs[0].latest()["score"] - runs[1].latest()["score"]

    assert (gap(SMALL), gap(LARGE), gap(None)) == (-10, 8, 0)
    assert gap(SMALL, repay("a", 30, 250)) == -5
    assert gap(SMALL, repay("a", 30, 500)) == 0


def test_the_stream_the_batch_score_explain_and_what_if_agree(file, small_model, tmp_path):
    settings, events, updates = Settings(kickstart=file), [draw("a", 0, attributes=SMALL)], []

    def receive(topic, records):
        updates.extend(records if topic == "score-updated" else ())

    with closing(SqliteStore(tmp_path / "store")) as store:
        replay(
            events, FormulaPredictor(), CallbackPublisher(receive), settings, store, DAY_ZERO + 40
        )
    expected = score_of(risk_of(450) + 0.1 * 10 / 180)
    [batch] = assess_profiles(
        [("u", profile_of(events, UTC_CALENDAR))],
        FormulaPredictor(),
        DAY_ZERO + 40,
        settings.priors,
    )
    assert updates[-1]["trust_scf_score"] == batch.trust_scf_score == expected
    with open_queries(settings, tmp_path / "store", small_model) as queries:
        assert (
            queries.score("u").trust_scf_score == queries.explain("u").trust_scf_score == expected
        )
        assert (
            queries.what_if(Draw(user_id="u", amount=1, terms_days=9)).after.trust_scf_score
            == expected
        )
        stranger = Draw(user_id="new", amount=1, terms_days=9, attributes=LARGE)
        assert queries.what_if(stranger).after.trust_scf_score == 540


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content.update(format=2, cohorts=None), "format 2: upgrade"),
        (lambda content: content["cohorts"][0].update(score=900), "<= 600"),
        (lambda content: content["cohorts"][0].update(values=["café"]), "one value for each"),
        (lambda content: content["cohorts"][0].update(values=["CAFÉ", "large"]), "listed twice"),
        (dict.clear, "not what `duecast kickstart` writes"),
    ],
)
def test_a_bad_file_stops_the_engine_from_starting(file, spoil, message):
    content = json.loads(file.read_bytes())
    spoil(content)
    file.write_text(json.dumps(content))
    with pytest.raises(DuecastError, match=f"DUECAST_KICKSTART.*{message}"):
        Harness(kickstart=file)


def test_a_missing_file_stops_the_engine_from_starting(tmp_path):
    with pytest.raises(DuecastError, match=r"DUECAST_KICKSTART.*No such file"):
        Harness(kickstart=tmp_path / "absent.json")
