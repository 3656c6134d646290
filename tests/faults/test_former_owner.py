"""Races that the simulation meets only once in a thousand seeds."""

import pytest

from duecast.config import Settings
from duecast.engine.embedded import CallbackPublisher, EmbeddedEngine
from duecast.engine.engine import PartitionEvents
from duecast.errors import UnavailableError
from tests.faults import tables
from tests.support.engine import FormulaPredictor
from tests.support.events import DAY_ZERO, draw


@pytest.fixture
def updates():
    return []


@pytest.fixture
def take_over(monkeypatch, updates):
    shared, settings = tables.Tables(), Settings()

    def receive(topic, records):
        updates.extend(records if topic == "score-updated" else ())

    def take_over():
        store = tables.connect(shared, settings, monkeypatch.setattr)
        engine = EmbeddedEngine(
            store, FormulaPredictor(), CallbackPublisher(receive), settings, replay=False
        )
        engine.claim([0])
        return engine

    return take_over


def save_too_late(engine):
    with pytest.raises(UnavailableError, match="another owner"):
        engine.save()


@pytest.mark.parametrize("day_of_redelivery", [0, 40])
def test_an_alarm_stored_after_the_takeover_still_rings(take_over, updates, day_of_redelivery):
    former, run = take_over(), PartitionEvents(0, [draw("a", 0)])
    former.process([run])
    owner = take_over()
    save_too_late(former)

    owner.complete(owner.advance(0, DAY_ZERO + day_of_redelivery))
    owner.process([run])
    owner.complete(owner.advance(0, DAY_ZERO + 40))
    assert updates[-1]["days_past_due"] == 10


def test_a_user_woken_by_the_former_owner_is_woken_again(take_over, updates):
    former = take_over()
    former.process([PartitionEvents(0, [draw("a", 0)])])
    former.save()
    owner = take_over()
    former.complete(former.advance(0, DAY_ZERO + 31))
    save_too_late(former)

    owner.complete(owner.advance(0, DAY_ZERO + 31))
    owner.complete(owner.advance(0, DAY_ZERO + 32))
    assert updates[-1]["days_past_due"] == 2
