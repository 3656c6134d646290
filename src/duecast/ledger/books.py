"""Each user's book after all of a ledger's events, without the steps on the way."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial

import polars as pl
from msgspec import msgpack

from duecast.core.book import Book
from duecast.core.calendar import Calendar
from duecast.core.events import Event
from duecast.ledger.events import events_by_user
from duecast.ledger.shards import map_shards

SHARD_ROWS = 50_000
MOST_PROCESSES = 3  # more would outrun the one that scores their books


def ledger_books(
    ledger: pl.DataFrame, before: datetime, calendar: Calendar
) -> Iterator[tuple[str, Book]]:
    """Of the users who had a transaction by then, in no order."""
    fold_shard = partial(_packed_books, before, calendar)
    for packed in map_shards(fold_shard, ledger, SHARD_ROWS, MOST_PROCESSES):
        yield from msgpack.decode(packed, type=list[tuple[str, Book]])


def book_of(events: Iterable[Event], calendar: Calendar) -> Book:
    """From one user's events, in order. A ledger has no repeats or reversals."""
    book = Book()
    for event in events:
        book.apply(event, calendar, voided=())
    return book


def _packed_books(before: datetime, calendar: Calendar, ledger: pl.DataFrame) -> bytes:
    books = ((own[0].user_id, book_of(own, calendar)) for own in events_by_user(ledger, before))
    return msgpack.encode([(user, book) for user, book in books if book.habit.transactions])
