"""One user's account: a function of the set of their events, whatever the order or repetition.

An event that follows all others is folded straight in. Any other makes the account fold its
recent events again from the profile as it stood after the archived ones, or from the very start
when the event reaches into the archive.
"""

from collections.abc import Iterable
from hashlib import blake2b
from operator import attrgetter

from msgspec import Struct, field, msgpack, structs

from duecast.core.aging import Status
from duecast.core.archive import (
    Archive,
    Chunk,
    IdChecksums,
    all_checksums,
    checksum_of,
    own_checksums,
    pack_events,
    unpack_events,
    without_user,
)
from duecast.core.calendar import Calendar
from duecast.core.debt import DEFAULT_AFTER_DAYS, Debt, Outcome
from duecast.core.events import (
    REPAYMENT_TAG,
    Event,
    Identity,
    Order,
    RepaymentSettled,
    TransactionCreated,
    reversed_ids_of,
)
from duecast.core.forecasts import Forecast, Forecasts
from duecast.core.packed_list import PackedList
from duecast.core.profile import CreditProfile, pack_profile, profile_of, unpack_profile
from duecast.core.tokenizer import DelayRow, delay_row
from duecast.core.warnings import WarningState
from duecast.errors import InvalidEventError

# Together these keep a stored account below the 16 MB that Cassandra takes in one write.
MAX_EVENTS = 500_000
MAX_OPEN_TRANSACTIONS = 10_000
MAX_ARCHIVED_PROFILE_BYTES = 6 << 20
LARGE_PROFILE_BYTES = 96 << 10  # a larger one is not stored a second time
FEWEST_SNAPSHOT_EVENTS = 4
RECENT_EVENTS = 128  # stay in the account; it archives the rest on reaching twice as many

BEFORE_ALL: Order = (0, -1, "")
_order = attrgetter("order")


class AccountRecord(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """What is stored of an account and cannot be worked out again. A new field goes last."""

    recent_events: PackedList = field(default_factory=PackedList)
    event_count: int = 0
    chunk_ids: list[bytes] = []
    day: int = 0  # as of which the account was last scored
    wake_day: int = 0
    forecasts: Forecasts = field(default_factory=Forecasts)
    warnings: WarningState = field(default_factory=WarningState)
    erased_at_us: int | None = None
    fraud_window: bytes = b""  # what the fraud model sees, kept only while one is in use
    fraud_window_count: int = 0  # how many transactions it has seen
    status: Status | None = None  # as last published, where a version after 0.1.0 did


class Fold(Struct, array_like=True, gc=False):
    """What the events fold to. Stored only to save work: `fold_of` makes it again."""

    reversed_ids: frozenset[str] = frozenset()
    archived_profile: bytes = b""
    archived_until: Order = BEFORE_ALL
    archived_checksums: bytes = b""
    snapshot: tuple[bytes, Order, bytes] | None = None  # the same three, after the recent events


class EventEffect(Struct, gc=False):
    """What a new event did: outcomes that changed and, for a transaction, what to predict from."""

    outcomes: list[Outcome]
    drawn: Debt | None = None
    row: DelayRow | None = None
    is_newest: bool = False  # nothing was folded in after `row` was taken


def fold_of(record: AccountRecord, archive: Archive, user_id: str, calendar: Calendar) -> Fold:
    archived = sorted(archive.events.values(), key=_order)
    events = [*archived, *unpack_events(user_id, record.recent_events).values()]
    reversed_ids = reversed_ids_of(events)
    if not archived:
        return Fold(reversed_ids)
    profile = pack_profile(profile_of(archived, calendar, reversed_ids))
    return Fold(reversed_ids, profile, archived[-1].order, IdChecksums.of(archived).tobytes())


class Account:
    __slots__ = (
        "_archived",
        "_recent",
        "alarm_day",
        "calendar",
        "fold",
        "last",
        "profile",
        "record",
        "unsaved_chunks",
        "user_id",
        "weight_bytes",
    )

    def __init__(
        self,
        user_id: str,
        calendar: Calendar,
        record: AccountRecord | None = None,
        fold: Fold | None = None,
    ) -> None:
        self.user_id, self.calendar = user_id, calendar
        self.record, self.fold = record or AccountRecord(), fold or Fold()
        self.unsaved_chunks: dict[bytes, Chunk] = {}
        self.alarm_day: int | None = None  # set since it was loaded; 0 if it needed none
        self.weight_bytes = 0  # as the cache last reckoned
        self._archived = IdChecksums("I", self.fold.archived_checksums)
        if self.fold.snapshot:
            profile, self.last, checksums = self.fold.snapshot
            self.profile, self._recent = unpack_profile(profile), IdChecksums("I", checksums)
            self.fold.snapshot = None
            return
        events = sorted(self.recent_events().values(), key=_order)
        self.profile, self._recent = self.archived_profile(), IdChecksums.of(events)
        self.last = events[-1].order if events else self.fold.archived_until
        for event in events:
            self.profile.apply(event, calendar, self.fold.reversed_ids)

    @property
    def sequence(self) -> int:
        """Grows with every event and day. Neither depends on how events were batched."""
        return self.record.event_count * 100_000 + self.record.day

    @property
    def overgrown(self) -> bool:
        return self.record.recent_events.count >= 2 * RECENT_EVENTS

    def fold_to_store(self) -> Fold:
        """With a snapshot, where that saves more than it costs."""
        if (
            self.record.recent_events.count < FEWEST_SNAPSHOT_EVENTS
            or len(self.fold.archived_profile) > LARGE_PROFILE_BYTES
        ):
            return self.fold
        snapshot = pack_profile(self.profile), self.last, self._recent.tobytes()
        return structs.replace(self.fold, snapshot=snapshot)

    def recent_events(self) -> dict[Identity, Event]:
        return unpack_events(self.user_id, self.record.recent_events)

    def archived_profile(self) -> CreditProfile:
        """A new copy of the profile as it stood after the archived events."""
        packed = self.fold.archived_profile
        return unpack_profile(packed) if packed else CreditProfile()

    def needs_archive(self, event: Event) -> bool:
        return bool(self.record.chunk_ids) and (
            event.order <= self.fold.archived_until
            or any(map(self._archived.has, own_checksums(event)))
        )

    def add(self, event: Event, archive: Archive | None = None) -> EventEffect | None:
        """Returns None for a duplicate. `archive` must be given if `needs_archive(event)`."""
        order, profile, record = event.order, self.profile, self.record
        if record.erased_at_us:
            if event.at_us > record.erased_at_us:
                raise InvalidEventError("the user was erased")
            return None
        checksum = checksum_of(order[1], order[2])
        if order <= self.last or archive or self._recent.has(checksum):
            return self._refold(event, archive)
        debt = profile.debts.get(event.transaction_id)
        if isinstance(event, RepaymentSettled) and (debt is None or event.reverses):
            return self._refold(event, archive)
        if debt is None:  # an open debt can always be repaid
            self._check_room(event)
        record.event_count += 1
        record.recent_events.append(without_user(event))
        self._recent.add(checksum)
        self.last = order
        if debt is None:
            return self._drawn(profile, event, in_order=True)
        before = debt.outcome(record.day)
        profile.apply(event, self.calendar, self.fold.reversed_ids)
        after = debt.outcome(record.day)
        return EventEffect([after] if after and after.is_news(before) else [])

    def advance(self, day: int) -> list[Outcome]:
        """Move to a later day. Returns the outcomes of debts that have now gone unpaid too long."""
        previous, outcomes = self.record.day, []
        if day > previous:
            self.record.day = day
            for due_day, _, _, transaction_id in self.profile.by_due_day:
                if day - due_day <= DEFAULT_AFTER_DAYS:
                    break
                debt = self.profile.debts[transaction_id]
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
        base = self.archived_profile()
        self._apply_all(base, old)
        self.fold.archived_profile, self.fold.archived_until = pack_profile(base), old[-1].order
        record.recent_events = pack_events(kept)
        self._recent = IdChecksums.of(kept)
        live = base.debts.keys() | {event.transaction_id for event in kept}
        closed = record.forecasts.take_all_but(live)
        for start in range(0, len(old), RECENT_EVENTS):
            self._archive(old[start : start + RECENT_EVENTS], closed if start == 0 else {})

    def _refold(self, event: Event, archive: Archive | None) -> EventEffect | None:
        record, recent = self.record, self.recent_events()
        identity = event.order[1:]
        known = recent.get(identity) or (archive.events.get(identity) if archive else None)
        if known == event:
            return None
        if known:
            noun = "transaction_id" if isinstance(event, TransactionCreated) else "repayment_id"
            raise InvalidEventError(f"{noun} {identity[1]!r} is known with different content")

        events = archive.events | recent if archive else recent
        touched = {event.transaction_id}
        before = self.profile.debts
        if isinstance(event, RepaymentSettled):
            if event.reverses and (target := events.get((REPAYMENT_TAG, event.reverses))):
                touched.add(target.transaction_id)
            if not touched <= before.keys():
                before = self._apply_all(
                    CreditProfile() if archive else self.archived_profile(), events.values()
                )
        if event.transaction_id not in self.profile.debts:
            self._check_room(event)
        record.event_count += 1
        if archive and event.order < self.fold.archived_until:
            self._archive([event], {})
            archive.events[identity] = event
        else:
            record.recent_events.append(without_user(event))
            for checksum in all_checksums([event]):
                self._recent.add(checksum)
        if isinstance(event, RepaymentSettled) and event.reverses:
            self.fold.reversed_ids |= {event.reverses}

        effect, profile = EventEffect([]), CreditProfile() if archive else self.archived_profile()
        after: dict[str, Debt] = {}
        for each in sorted([*events.values(), event], key=_order):
            if each is event and isinstance(each, TransactionCreated):
                effect = self._drawn(profile, each, in_order=False)
                debt = effect.drawn
            else:
                debt = profile.apply(each, self.calendar, self.fold.reversed_ids)
            if debt:
                after[each.transaction_id] = debt
            elif (
                isinstance(each, RepaymentSettled) and each.transaction_id in after
            ):  # closed by now
                after[each.transaction_id].count(each, self.fold.reversed_ids)
            if archive and each.order == self.fold.archived_until:
                self.fold.archived_profile = pack_profile(profile)
        self.profile, self.last = profile, max(self.last, event.order)

        effect.outcomes = []
        for key in sorted(touched & after.keys()):
            outcome = after[key].outcome(record.day)
            earlier = before[key].outcome(record.day) if key in before else None
            if outcome and outcome.is_news(earlier):
                effect.outcomes.append(outcome)
            if archive and key in archive.forecasts and not record.forecasts.find(key):
                record.forecasts.keep(key, archive.forecasts[key])
        return effect

    def _drawn(self, profile: CreditProfile, transaction: Event, in_order: bool) -> EventEffect:
        # A prepayment is held back while the transaction is predicted, or it would be its own clue.
        prepayments = profile.unmatched.pop(transaction.transaction_id, ())
        debt = profile.apply(transaction, self.calendar, self.fold.reversed_ids)
        assert debt is not None
        row = delay_row(profile, debt.created_local_us, debt)
        if prepayments:
            profile.prepay(debt, prepayments, self.calendar, self.fold.reversed_ids)
        outcome = debt.outcome(self.record.day)
        return EventEffect([outcome] if outcome else [], debt, row, in_order and not prepayments)

    def _apply_all(self, profile: CreditProfile, events: Iterable[Event]) -> dict[str, Debt]:
        """Returns every debt that the profile held or the events touched, closed ones too."""
        debts = dict(profile.debts)
        for event in sorted(events, key=_order):
            if debt := profile.apply(event, self.calendar, self.fold.reversed_ids):
                debts[event.transaction_id] = debt
        return debts

    def _archive(self, events: list[Event], forecasts: dict[str, Forecast]) -> None:
        chunk = Chunk(pack_events(events), forecasts)
        # Named by content, so a stalled former owner cannot replace it with something else.
        chunk_id = blake2b(msgpack.encode(chunk), digest_size=12).digest()
        self.unsaved_chunks[chunk_id] = chunk
        self.record.chunk_ids.append(chunk_id)
        self._archived = self._archived.merged(all_checksums(events))
        self.fold.archived_checksums = self._archived.tobytes()

    def _check_room(self, event: Event) -> None:
        record, profile = self.record, self.profile
        if record.event_count >= MAX_EVENTS:
            raise InvalidEventError(f"the user already has {MAX_EVENTS:,} events")
        if isinstance(event, TransactionCreated):
            held, noun = len(profile.debts), "open transactions"
        else:
            held, noun = len(profile.unmatched), "repayments that name no open transaction"
        if (
            held >= MAX_OPEN_TRANSACTIONS
            or len(self.fold.archived_profile) > MAX_ARCHIVED_PROFILE_BYTES
        ):
            raise InvalidEventError(f"the user has no room for more than {held:,} {noun}")
