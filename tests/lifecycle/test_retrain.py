import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import torch

from duecast.core.units import micros_of
from duecast.errors import DuecastError
from duecast.ledger.events import events_by_user, events_in_order
from duecast.ledger.simulate import simulate_book
from duecast.lifecycle.card import write_card
from duecast.lifecycle.outcomes import gather
from duecast.lifecycle.retrain import histories, retrain
from duecast.models.delay.examples import build_examples
from duecast.models.delay.train import train_model
from duecast.models.delay.variants import VARIANTS
from duecast.state.format import encode_erasure
from tests.support.engine import FormulaPredictor, Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay, reverse

QUICK = replace(VARIANTS["default"], max_epochs=1)


def known_to(run, outcomes=None):
    run.engine.save()
    outcomes = run.outcomes if outcomes is None else outcomes
    return gather(run.store, outcomes, UTC_CALENDAR, run.engine.clocks[0].day)


def assert_same_examples(run, expected_histories, until=None):
    from_stream = histories(run.store, known_to(run).user_ids, UTC_CALENDAR)
    ours, theirs = (
        vars(build_examples(each, until, UTC_CALENDAR))
        for each in (from_stream, expected_histories)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.fixture(scope="module")
def ledger():
    return simulate_book(60, seed=3)


@pytest.fixture(scope="module")
def streamed(ledger):
    run, events = Harness(), list(events_in_order(ledger))
    run.send(*events, *events[::7])
    return run


@pytest.mark.parametrize("until", [None, datetime(2025, 1, 1, tzinfo=UTC)])
def test_the_stream_gives_the_examples_of_its_ledger(streamed, ledger, until):
    assert_same_examples(streamed, events_by_user(ledger), until)


def test_archived_events_part_payments_and_reversals_are_in_the_examples():
    busy = [e for n in range(140) for e in (draw(f"t{n}", n), repay(f"t{n}", n + 20 + n % 15))]
    bounced = repay("b", 20, user="v")
    odd = [draw("a", 0, user="v"), repay("a", 9, 40, user="v"), draw("b", 10, user="v"), bounced]
    odd += [reverse(bounced, 25), draw("c", 50, user="v")]
    never_due = [draw("a", 150, user="w")]
    run = Harness()
    run.send(*busy, *reversed(odd), *never_due)
    assert run.account().record.chunk_ids
    assert_same_examples(run, [busy, odd, never_due])


def test_each_debt_has_its_newest_outcome():
    run, bounced = Harness(), repay("bounced", 31)
    run.send(*(draw(name, 0) for name in ("paid", "bounced", "unpaid", "lost", "cancelled")))
    run.send(repay("cancelled", 2, kind="credit_note"), bounced, repay("paid", 37))
    run.send(reverse(bounced, 40), repay("lost", 50, kind="write_off"))
    assert dict(known_to(run).debts["transaction_id", "outcome"].rows())["bounced"] == "retracted"
    run.send(draw("open", 90), draw("new", 130))

    debts = known_to(run, run.outcomes + run.outcomes[::-1]).debts
    assert sorted(debts["transaction_id", "outcome", "delay"].rows()) == [
        ("bounced", "unpaid", 100),
        ("lost", "written_off", 180),
        ("new", "open", 0),
        ("open", "open", 10),
        ("paid", "settled", 7),
        ("unpaid", "unpaid", 100),
    ]
    assert debts["predicted_delay"].null_count() == 0


def test_a_user_erased_in_the_topic_or_the_store_is_left_out():
    run = Harness()
    for user in "uvw":
        run.send(draw("a", 0, user=user), repay("a", 3, user=user), draw("b", 4, user=user))
    run.engine.save()
    run.store.erase("v", encode_erasure(micros_of(datetime.now(UTC))))
    known = known_to(run, [{"user_id": "w", "erased": True}, *run.outcomes])
    assert known.user_ids == known.debts["user_id"].unique().to_list() == ["u"]


def test_an_unreadable_outcome_is_not_skipped(streamed):
    with pytest.raises(DuecastError, match="cannot be read: cut short"):
        known_to(streamed, [{"undecodable": "cut short"}])


def test_the_candidate_is_what_train_makes_and_never_saw_its_test(streamed, ledger, tmp_path):
    known = known_to(streamed)
    cutoff = known.end_day - 90
    start = UTC_CALENDAR.start(cutoff)
    arguments = streamed.store, known, FormulaPredictor(), UTC_CALENDAR
    card = retrain(*arguments, cutoff, tmp_path / "v1.5", QUICK, 0)

    events = events_by_user(ledger, start)
    twin = train_model(events, start, UTC_CALENDAR, tmp_path / "twin", QUICK)
    assert (card.contest.challenger, card.contest.incumbent) == (twin.model_version, "formula")
    assert card.training.last_day < card.tested_from
    newest = ledger.filter(ledger["created_at"] >= start)
    due = (newest["due_at"] < UTC_CALENDAR.start(known.end_day - 5)).sum()
    assert card.contest.judged[5] == due > 0

    assert card.contest.verdict in write_card(card, tmp_path / "v1.5").read_text()
    written = json.loads((tmp_path / "v1.5-card.json").read_text())
    assert written["contest"]["finding"] == "too_few"

    untested = retrain(*arguments, known.end_day - 1, tmp_path / "late", QUICK, 0)
    assert "Too few" in write_card(untested, tmp_path / "late").read_text()
    for day, message in ((known.end_day, "earlier day"), (DAY_ZERO - 900, "later --until")):
        with pytest.raises(DuecastError, match=message):
            retrain(*arguments, day, tmp_path / "none", QUICK, 0)
