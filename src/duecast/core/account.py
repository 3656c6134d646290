"""One user's account: a function of the set of their events, whatever the order or repetition.

An event that follows all others is folded straight in. Any other makes the account fold its
recent events again from `base`, the book as it stood after the archived ones, or from the very
start when the event reaches into the archive.
"""

from collections.abc import Iterable
from datetime import datetime
from hashlib import blake2b
from operator import attrgetter

from msgspec import Struct, field, msgpack, structs

from duecast.core.book import Book
from duecast.core.calendar import Calendar
from duecast.core.debt import DEFAULT_AFTER_DAYS, Debt, Outcome
from duecast.core.events import EARLIEST_TIME, Event, Repayment, Transaction
from duecast.core.forecasts import Forecast, Forecasts
from duecast.core.log import (
    Archive,
    Chunk,
    Marks,
    all_marks,
    event_row,
    mark_of,
    own_marks,
    unpack_events,
)
from duecast.core.rows import Rows
from duecast.core.view import View, view_of
from duecast.core.warnings import Watch
from duecast.errors import InvalidEventError

# Together these keep a stored account below the 16 MB that Cassandra takes in one write.
MAX_EVENTS = 500_000
MAX_OPEN_TRANSACTIONS = 10_000
MAX_BASE_BYTES = 4 << 20
MAX_SNAPSHOT_BASE_BYTES = 64 << 10
FEWEST_SNAPSHOT_EVENTS = 4
RECENT_EVENTS = 128  # stay in the account; it archives the rest on reaching twice as many

Order = tuple[datetime, int, str]
BEFORE_ALL: Order = (EARLIEST_TIME, -1, "")
_order = attrgetter("order")
_decode_book = msgpack.Decoder(Book).decode
_decode_snapshot = msgpack.Decoder(tuple[Book, Order, bytes]).decode


class Record(Struct, array_like=True, gc=False):
    """All that is stored of an account."""

    recent: Rows = field(default_factory=Rows)
    event_count: int = 0
    voided: frozenset[str] = frozenset()
    base: bytes = b""
    base_until: Order = BEFORE_ALL
    chunk_ids: list[bytes] = []
    archived_marks: bytes = b""
    day: int = 0  # as of which the account was last scored
    wake_day: int = 0
    forecasts: Forecasts = field(default_factory=Forecasts)
    watch: Watch = field(default_factory=Watch)
    erased_at: datetime | None = None
    payments: bytes = b""  # what the fraud model sees, kept only while one is in use
    payments_seen: int = 0
    snapshot: bytes = b""  # what `recent` folds to, so that loading need not fold it


class Added(Struct, gc=False):
    """What a new event did: outcomes that changed and, for a transaction, what to predict from."""

    outcomes: list[Outcome]
    drawn: Debt | None = None
    view: View | None = None
    is_newest: bool = False  # nothing was folded in after `view` was taken


class Account:
    __slots__ = (
        "_archived",
        "_recent",
        "alarm_day",
        "book",
        "calendar",
        "last",
        "new_chunks",
        "record",
        "user_id",
        "weight_bytes",
    )

    def __init__(self, user_id: str, calendar: Calendar, record: Record | None = None) -> None:
        self.user_id, self.calendar, self.record = user_id, calendar, record or Record()
        self.new_chunks: dict[bytes, Chunk] = {}  # archived but not yet saved
        self.alarm_day: int | None = None  # set since it was loaded; 0 if it needed none
        self.weight_bytes = 0  # as the cache last reckoned
        self._archived = Marks("I", self.record.archived_marks)
        if self.record.snapshot:
            self.book, self.last, marks = _decode_snapshot(self.record.snapshot)
            self._recent, self.record.snapshot = Marks("I", marks), b""
            return
        events = sorted(self.recent_events().values(), key=_order)
        self._recent = Marks("I", sorted(all_marks(events)))
        self.book, self.last = self._base(), events[-1].order if events else self.record.base_until
        for event in events:
            self.book.apply(event, calendar, self.record.voided)

    @property
    def sequence(self) -> int:
        """Grows with every event and day. Neither depends on how events were batched."""
        return self.record.event_count * 100_000 + self.record.day

    @property
    def overgrown(self) -> bool:
        return self.record.recent.count >= 2 * RECENT_EVENTS

    def to_record(self) -> Record:
        record = self.record
        if (
            record.recent.count < FEWEST_SNAPSHOT_EVENTS
            or len(record.base) > MAX_SNAPSHOT_BASE_BYTES
        ):
            return record
        snapshot = msgpack.encode((self.book, self.last, self._recent.tobytes()))
        return structs.replace(record, snapshot=snapshot)

    def recent_events(self) -> dict[tuple[int, str], Event]:
        return unpack_events(self.user_id, self.record.recent)

    def needs_archive(self, event: Event) -> bool:
        return bool(self.record.chunk_ids) and (
            event.order <= self.record.base_until or any(map(self._archived.has, own_marks(event)))
        )

    def add(self, event: Event, archive: Archive | None = None) -> Added | None:
        """Returns None for a duplicate. `archive` must be given if `needs_archive(event)`."""
        order, book, record = event.order, self.book, self.record
        if record.erased_at:
            if event.at > record.erased_at:
                raise InvalidEventError("the user was erased")
            return None
        mark = mark_of(order[1], order[2])
        if order <= self.last or archive or self._recent.has(mark):
            return self._refold(event, archive)
        debt = book.debts.get(event.transaction_id)
        if isinstance(event, Repayment) and (debt is None or event.reverses):
            return self._refold(event, archive)
        if debt is None:  # an open debt can always be repaid
            self._check_room(event)
        record.event_count += 1
        record.recent.append(event_row(event))
        self._recent.add(mark)
        self.last = order
        if debt is None:
            return self._drawn(book, event, in_order=True)
        before = debt.outcome(record.day)
        book.apply(event, self.calendar, record.voided)
        after = debt.outcome(record.day)
        return Added([after] if after and after.is_news(before) else [])

    def advance(self, day: int) -> list[Outcome]:
        """Move to a later day. Returns the outcomes of debts that have now gone unpaid too long."""
        previous, outcomes = self.record.day, []
        if day > previous:
            self.record.day = day
            for due_day, _, _, transaction_id in self.book.by_due_day:
                if day - due_day <= DEFAULT_AFTER_DAYS:
                    break
                debt = self.book.debts[transaction_id]
                if (outcome := debt.outcome(day)) and outcome != debt.outcome(previous):
                    outcomes.append(outcome)
        return outcomes

    def compact(self) -> None:
        """Archive all but the newest events, once there are enough of them."""
        if not self.overgrown:
            return
        record = self.record
        events = sorted(self.recent_events().values(), key=_order)
        old, kept = events[:-RECENT_EVENTS], events[-RECENT_EVENTS:]
        base = self._base()
        self._fold(base, old)
        record.base, record.base_until = msgpack.encode(base), old[-1].order
        record.recent = Rows.of(map(event_row, kept))
        self._recent = Marks("I", sorted(all_marks(kept)))
        live = base.debts.keys() | {event.transaction_id for event in kept}
        closed = record.forecasts.take_all_but(live)
        for start in range(0, len(old), RECENT_EVENTS):
            self._archive(old[start : start + RECENT_EVENTS], closed if start == 0 else {})

    def _refold(self, event: Event, archive: Archive | None) -> Added | None:
        record, recent = self.record, self.recent_events()
        identity = event.order[1:]
        known = recent.get(identity) or (archive.events.get(identity) if archive else None)
        if known == event:
            return None
        if known:
            noun = "transaction_id" if isinstance(event, Transaction) else "repayment_id"
            raise InvalidEventError(f"{noun} {identity[1]!r} is known with different content")

        events = archive.events | recent if archive else recent
        touched = {event.transaction_id}
        before = self.book.debts
        if isinstance(event, Repayment):
            if event.reverses and (target := events.get((1, event.reverses))):
                touched.add(target.transaction_id)
            if not touched <= before.keys():
                before = self._fold(Book() if archive else self._base(), events.values())
        if event.transaction_id not in self.book.debts:
            self._check_room(event)
        record.event_count += 1
        if archive and event.order < record.base_until:
            self._archive([event], {})
            archive.events[identity] = event
        else:
            record.recent.append(event_row(event))
            for mark in all_marks([event]):
                self._recent.add(mark)
        if isinstance(event, Repayment) and event.reverses:
            record.voided |= {event.reverses}

        added, book = Added([]), Book() if archive else self._base()
        after: dict[str, Debt] = {}
        for each in sorted([*events.values(), event], key=_order):
            if each is event and isinstance(each, Transaction):
                added = self._drawn(book, each, in_order=False)
                debt = added.drawn
            else:
                debt = book.apply(each, self.calendar, record.voided)
            if debt:
                after[each.transaction_id] = debt
            elif isinstance(each, Repayment) and each.transaction_id in after:  # closed by now
                after[each.transaction_id].count(each, record.voided)
            if archive and each.order == record.base_until:
                record.base = msgpack.encode(book)
        self.book, self.last = book, max(self.last, event.order)

        added.outcomes = []
        for key in sorted(touched & after.keys()):
            outcome = after[key].outcome(record.day)
            earlier = before[key].outcome(record.day) if key in before else None
            if outcome and outcome.is_news(earlier):
                added.outcomes.append(outcome)
            if archive and key in archive.forecasts and not record.forecasts.find(key):
                record.forecasts.keep(key, archive.forecasts[key])
        return added

    def _drawn(self, book: Book, transaction: Event, in_order: bool) -> Added:
        # A prepayment is held back while the transaction is predicted, or it would be its own clue.
        prepayments = book.unmatched.pop(transaction.transaction_id, ())
        debt = book.apply(transaction, self.calendar, self.record.voided)
        assert debt is not None
        view = view_of(book, debt.created, debt)
        if prepayments:
            book.prepay(debt, prepayments, self.calendar, self.record.voided)
        outcome = debt.outcome(self.record.day)
        return Added([outcome] if outcome else [], debt, view, in_order and not prepayments)

    def _fold(self, book: Book, events: Iterable[Event]) -> dict[str, Debt]:
        """Returns every debt that the book held or the events touched, closed ones too."""
        debts = dict(book.debts)
        for event in sorted(events, key=_order):
            if debt := book.apply(event, self.calendar, self.record.voided):
                debts[event.transaction_id] = debt
        return debts

    def _base(self) -> Book:
        return _decode_book(self.record.base) if self.record.base else Book()

    def _archive(self, events: list[Event], forecasts: dict[str, Forecast]) -> None:
        chunk = Chunk(Rows.of(map(event_row, events)), forecasts)
        # Named by content, so a stalled former owner cannot replace it with something else.
        chunk_id = blake2b(msgpack.encode(chunk), digest_size=12).digest()
        self.new_chunks[chunk_id] = chunk
        self.record.chunk_ids.append(chunk_id)
        self._archived = self._archived.merged(all_marks(events))
        self.record.archived_marks = self._archived.tobytes()

    def _check_room(self, event: Event) -> None:
        record, book = self.record, self.book
        if record.event_count >= MAX_EVENTS:
            raise InvalidEventError(f"the user already has {MAX_EVENTS:,} events")
        if isinstance(event, Transaction):
            held, noun = len(book.debts), "open transactions"
        else:
            held, noun = len(book.unmatched), "repayments that name no open transaction"
        if held >= MAX_OPEN_TRANSACTIONS or len(record.base) > MAX_BASE_BYTES:
            raise InvalidEventError(f"the user has no room for more than {held:,} {noun}")
