from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from duecast.ledger import events
from duecast.ledger.events import events_by_user, events_in_order, ledger_events
from duecast.ledger.simulate import simulate_book
from duecast.schemas.records import Repayment, Transaction


@pytest.fixture
def book(monkeypatch):
    monkeypatch.setattr(events, "_SLICE_EVENTS", 37)
    # Whole months make many ties, and "1" sorts before "1-0" but "1/paid" after "1-0/paid".
    index = pl.int_range(pl.len())
    return simulate_book(40, seed=1).with_columns(
        pl.col(pl.Datetime).dt.truncate("1mo"),
        transaction_id=pl.format(
            "{}{}", index // 2, pl.when(index % 2 == 1).then(pl.lit("-0")).otherwise(pl.lit(""))
        ),
    )


def one_by_one(book):
    for row in book.iter_rows(named=True):
        settled_at, name = row.pop("settled_at"), row["transaction_id"]
        yield Transaction(**row)
        if settled_at:
            yield Repayment(f"{name}/paid", name, row["user_id"], settled_at)


def test_events_come_in_event_order(book):
    expected = sorted(one_by_one(book), key=lambda record: record.to_event().order)
    assert list(ledger_events(book)) == expected
    assert list(events_in_order(book)) == [record.to_event() for record in expected]


def test_before_is_exclusive_in_any_zone(book):
    before = datetime(2024, 6, 1, tzinfo=UTC)
    everything = list(ledger_events(book))
    assert any(event.at == before for event in everything)
    earlier = list(ledger_events(book, before.astimezone(ZoneInfo("Asia/Tokyo"))))
    assert earlier == [event for event in everything if event.at < before]


def test_by_user(book):
    before = datetime(2024, 6, 1, tzinfo=UTC)
    expected = {}
    for event in ledger_events(book, before):
        expected.setdefault(event.user_id, []).append(event.to_event())
    assert list(events_by_user(book, before)) == [expected[user] for user in sorted(expected)]
    assert list(events_by_user(book.clear())) == []
