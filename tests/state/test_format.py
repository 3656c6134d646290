"""The stored form of an account, and the ways in which it may grow."""

from decimal import Decimal

import pytest
from msgspec import msgpack

from duecast.core import history
from duecast.core.account import AccountRecord, Fold
from duecast.core.archive import unpack_events
from duecast.core.events import RepaymentSettled, TransactionCreated
from duecast.core.packed_list import PackedList
from duecast.errors import DuecastError
from duecast.state import format as stored_format
from duecast.state.accounts import account_from, full_history
from duecast.state.format import decode_account, encode_account
from duecast.state.sqlite import SqliteStore
from tests.support.engine import Harness
from tests.support.events import UTC_CALENDAR, conflict, draw, repay, reverse

LARGEST = "999999999999999.9999"


@pytest.fixture
def run(monkeypatch):
    """An account with an archive, a reversal and an open debt."""
    monkeypatch.setattr(history, "RECENT_EVENTS", 4)
    run, bounced = Harness(), repay("t1", 5)
    for n in range(12):
        run.send(draw(f"t{n}", 2 * n), bounced if n == 1 else repay(f"t{n}", 2 * n + 1))
    run.send(reverse(bounced, 30))
    assert run.account().record.chunk_ids
    return run


def test_sums_past_64_bits_are_stored_and_published_exactly():
    run = Harness()
    run.send(*(draw(f"t{n}", 0, LARGEST, limit=LARGEST) for n in range(300)))
    run.restart()
    run.send(repay("t0", 1, "0.0001"))
    assert run.latest()["open_amount"] == 300 * Decimal(LARGEST) - Decimal("0.0001")
    assert run.account().profile.exposures["EUR"].peak_e4 > 2**64


def test_a_stored_event_is_its_tag_and_its_fields():
    run = Harness()
    run.send(draw("a", 0, "1.5", terms=None, limit=None), repay("a", 1))
    day_0, day_1 = (1_704_067_200_000_000 + n * 86_400_000_000 for n in (0, 1))
    assert msgpack.decode(run.account().record.recent_events.as_array()) == [
        [0, "a", "", day_0, 15_000, "EUR", None, None, None, None, 0, False, None],
        [1, "a/payment", "a", "", day_1, None, "payment", None, None, None, False, 0, False, None],
    ]


def test_an_event_stored_before_a_field_was_added_gets_its_default():
    [event] = unpack_events("u", PackedList.of([[1, "r", "a", "", 5]]))
    assert event == RepaymentSettled("r", "a", "u", 5)


def test_a_fold_of_another_version_is_made_again_from_the_events(run, monkeypatch):
    before = run.account()
    monkeypatch.setattr(stored_format, "FOLD_VERSION", stored_format.FOLD_VERSION + 1)
    assert decode_account(run.store.load(["u"])["u"])[1] is None
    after = run.account()
    assert (after.record, after.profile, after.last) == (before.record, before.profile, before.last)
    run.restart()
    assert run.send(draw("t0", 0), draw("t2", 99)) == [conflict("transaction_id 't2'")]


def test_loading_checks_no_event_again(run, monkeypatch):
    for kind in (TransactionCreated, RepaymentSettled):
        monkeypatch.setattr(kind, "check", None)
    assert len(full_history(run.store, run.account())[0]) == 25


def test_a_newer_format_is_refused(run):
    with pytest.raises(DuecastError, match="format 3: upgrade duecast"):
        decode_account(b"\x03" + run.store.load(["u"])["u"][1:])


@pytest.mark.parametrize(
    "event",
    [
        [9, "limit", "", 5],
        [1, "r", "a", "", 5, None, "payment", *[None] * 3, False, 0, False, None, 2],
    ],
)
def test_a_tag_or_field_of_a_newer_version_is_refused_not_dropped(event):
    record = AccountRecord(PackedList.of([event]), event_count=1)
    with pytest.raises(DuecastError, match="a newer duecast stored it"):
        account_from(SqliteStore(), "u", encode_account(record, Fold()), UTC_CALENDAR)
