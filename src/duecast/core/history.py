"""Every version of a user's events, and the checkpoints from which they can be folded again.

The newest events stay in the account, and the rest go to the archive. Checkpoints lie all along
both, so the cost of a late event depends on how far back it reaches.
"""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import batched

from msgspec import msgpack

from duecast.core.archive import Archive, Chunk, pack_events, unpack_events, without_user
from duecast.core.calendar import Calendar
from duecast.core.events import (
    BEFORE_ALL,
    LATEST_US,
    TRANSACTION_TAG,
    Event,
    Identity,
    Order,
    TransactionCreated,
)
from duecast.core.folding import Checkpoint, Folding, order_of
from duecast.core.hindsight import Corrections
from duecast.core.mentions import RecentIds, checksum_of, mentioned_by
from duecast.core.profile import CreditProfile, pack_profile
from duecast.core.record import AccountRecord, Fold

RECENT_EVENTS = 128  # stay in the account; it archives the rest on reaching twice as many
EVENTS_PER_STORED_DEBT = 4  # a checkpoint takes no more room than the events since the last
# Two checkpoints among the recent events are held in memory: by a refold, this far from its end,
# and otherwise every so many events, for an account with enough of them and few open debts.
MARKED_EVENTS_BACK, EVENTS_PER_MARK = (24, 4), 32

OpenArchive = Callable[["History"], Archive]


class History:
    __slots__ = ("calendar", "fold", "marks", "recent_ids", "record", "unsaved_chunks", "user_id")

    def __init__(self, user_id: str, calendar: Calendar, record: AccountRecord, fold: Fold) -> None:
        self.user_id, self.calendar, self.record, self.fold = user_id, calendar, record, fold
        self.recent_ids = RecentIds("I")
        self.unsaved_chunks: dict[bytes, Chunk] = {}
        self.marks: dict[int, Checkpoint] | None = None  # by how far back each was made

    @property
    def overgrown(self) -> bool:
        return self.record.recent_events.count >= 2 * RECENT_EVENTS

    @property
    def archive_end(self) -> Checkpoint:
        return Checkpoint(self.fold.archived_until, self.fold.archived_profile)

    def recent_events(self) -> list[Event]:
        return unpack_events(self.user_id, self.record.recent_events)

    def all_events(self, archive: Archive) -> list[Event]:
        archive.load(self.record.chunk_ids)
        events = archive.between(0) + self.recent_events()
        return sorted(events, key=lambda event: (event.order, event.revision))

    def is_archived(self, transaction_id: str) -> bool:
        checksum = checksum_of(TRANSACTION_TAG, transaction_id)
        return self.fold.archived_ids.first_mention_us(checksum) is not None

    def append(self, event: Event) -> None:
        self.record.event_count += 1
        self.record.recent_events.append(without_user(event))

    def mark(self, last: Order, profile: CreditProfile) -> None:
        if self.record.recent_events.count > EVENTS_PER_MARK >= len(profile.debts):
            far, near = MARKED_EVENTS_BACK
            marks = {far: self.marks[near]} if self.marks and near in self.marks else {}
            self.marks = marks | {near: Checkpoint(last, pack_profile(profile))}

    def archived(
        self, archive: OpenArchive, from_us: int, until_us: int = LATEST_US
    ) -> list[Event]:
        if not self.record.chunk_ids or from_us > self.fold.archived_until[0]:
            return []
        ends = zip(self.record.chunk_ids, self.fold.chunk_ends_us, strict=True)
        (opened := archive(self)).load([key for key, end_us in ends if end_us >= from_us])
        return opened.between(from_us, until_us)

    def mentioning(
        self, ids: set[Identity], recent: list[Event], archive: OpenArchive
    ) -> list[Event]:
        checksums = [checksum_of(*identity) for identity in ids]
        events = recent if any(map(self.recent_ids.has, checksums)) else []
        first_mentions = filter(None, map(self.fold.archived_ids.first_mention_us, checksums))
        if from_us := min(first_mentions, default=0):
            events = self.archived(archive, from_us) + recent
        return [event for event in events if not ids.isdisjoint(mentioned_by(event))]

    def rewind(
        self, reach: Order, recent: list[Event], archive: OpenArchive
    ) -> tuple[Checkpoint, list[Event]]:
        """The last checkpoint before `reach`, and the events after it, in order."""
        start = self._checkpoint_before(reach, archive)
        from_us, after = start.order[0], start.order
        events = self.archived(archive, from_us) + recent if after < self.archive_end[0] else recent
        later = [event for event in events if event.at_us >= from_us and event.order > after]
        return start, sorted(later, key=order_of)

    def refold(
        self, start: Checkpoint, events: Sequence[Event], predicted_id: str | None = None
    ) -> Folding:
        """Fold all the events after `start`, and renew the checkpoints among them."""
        fold = self.fold
        folding = Folding(start, events, fold.corrections, self.calendar, predicted_id)
        if start.order < fold.archived_until:
            fold.checkpoints = tuple(each for each in fold.checkpoints if each[0] <= start.order)
            fold.events_since_checkpoint = 0
            self._fold_archived(folding, [e for e in events if e.order <= fold.archived_until])
        marks = {back: at for back, at in (self.marks or {}).items() if at.order <= start.order}
        for back in MARKED_EVENTS_BACK:
            if len(events) > back and (order := events[-back - 1].order) > fold.archived_until:
                marks[back] = Checkpoint(order, pack_profile(folding.through(order).profile))
        self.marks = marks or None
        return folding.through()

    def compact(self) -> None:
        """Archive all but the newest events."""
        record, fold, start = self.record, self.fold, self.archive_end
        events = sorted(self.recent_events(), key=order_of)
        old, kept = events[:-RECENT_EVENTS], events[-RECENT_EVENTS:]
        unfolded = [event for event in events if event.order > start.order]
        folding = Folding(start, unfolded, fold.corrections, self.calendar)
        fold.archived_until = max(start.order, old[-1].order)
        self._fold_archived(folding, [e for e in unfolded if e.order <= fold.archived_until])
        record.recent_events, self.recent_ids = pack_events(kept), RecentIds.of(kept)
        self.marks = {
            n: at for n, at in (self.marks or {}).items() if at.order > fold.archived_until
        }

        live = folding.profile.debts.keys() | {key for event in kept for key in event.named}
        chunks = [list(some) for some in batched(old, RECENT_EVENTS, strict=False)]
        for some in chunks:
            closed = record.forecasts.take_all_but(live) if some is chunks[-1] else {}
            chunk = Chunk(pack_events(some), closed)
            # Named by content, so a stalled former owner cannot replace it with something else.
            chunk_id = _digest(msgpack.encode(chunk))
            self.unsaved_chunks[chunk_id] = chunk
            record.chunk_ids.append(chunk_id)
        fold.chunk_ends_us += tuple(some[-1].at_us for some in chunks)
        fold.archived_ids = fold.archived_ids.merged(old)

    def reindex(self, archive: Archive) -> None:
        """Fill an empty fold from the events alone."""
        fold, events, archived = self.fold, self.all_events(archive), archive.between(0)
        drawn = {event.transaction_id for event in events if type(event) is TransactionCreated}
        fold.corrections = Corrections().after(events)
        named = {key for event in fold.corrections.standing(events) for key in event.named}
        fold.unmatched = frozenset(named - drawn)
        fold.archived_until = max(map(order_of, archived), default=BEFORE_ALL)
        fold.archived_ids = fold.archived_ids.merged(archived)
        fold.chunk_ends_us = tuple(archive.ends_us[key] for key in self.record.chunk_ids)
        if archived:
            self._fold_archived(
                Folding(Checkpoint(), events, fold.corrections, self.calendar),
                [event for event in events if event.order <= fold.archived_until],
            )

    def _checkpoint_before(self, reach: Order, archive: OpenArchive) -> Checkpoint:
        at_hand = (*(self.marks or {}).values(), self.archive_end)
        if usable := [each for each in at_hand if each.order < reach]:
            return max(usable)
        for place, (order, digest) in reversed(list(enumerate(self.fold.checkpoints))):
            if order < reach:
                # A save that failed halfway may have replaced it.
                for chunk in archive(self).fetch([_checkpoint_id(place)]).values():
                    if _digest(chunk.profile) == digest:
                        return Checkpoint(order, chunk.profile)
        return Checkpoint()

    def _fold_archived(self, folding: Folding, events: list[Event]) -> None:
        fold = self.fold
        for some in batched(events, RECENT_EVENTS, strict=False):
            profile = folding.through(order := some[-1].order).profile
            fold.events_since_checkpoint += len(some)
            fewest = max(RECENT_EVENTS // 2, EVENTS_PER_STORED_DEBT * len(profile.debts))
            if fold.events_since_checkpoint >= fewest:
                packed, place = pack_profile(profile), len(fold.checkpoints)
                self.unsaved_chunks[_checkpoint_id(place)] = Chunk(profile=packed)
                fold.checkpoints += ((order, _digest(packed)),)
                fold.events_since_checkpoint = 0
        fold.archived_profile = pack_profile(folding.through(fold.archived_until).profile)


def _checkpoint_id(place: int) -> bytes:
    """Shorter than any chunk's, and used again when the checkpoint is renewed."""
    return place.to_bytes(4)


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=12).digest()
