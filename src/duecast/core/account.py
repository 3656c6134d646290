"""One user's account: a function of the set of their events, whatever the order or repetition.

An event that follows all others and changes nothing before it is folded straight in. For any
other, the account goes back to the first event that it affects, and folds again from there.
"""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from duecast.core.archive import Archive
from duecast.core.calendar import Calendar
from duecast.core.debt import DEFAULT_AFTER_DAYS, Debt
from duecast.core.events import (
    EARLIEST_US,
    LATEST_US,
    REPAYMENT_TAG,
    TRANSACTION_TAG,
    AccountAmended,
    Event,
    Order,
    RepaymentSettled,
    TransactionCreated,
)
from duecast.core.folding import Folding, draw, order_of
from duecast.core.history import EVENTS_PER_MARK, History, OpenArchive
from duecast.core.mentions import RecentIds, checksum_of, mentioned_by
from duecast.core.outcome import Outcome
from duecast.core.profile import pack_profile, unpack_profile
from duecast.core.record import AccountRecord, Fold
from duecast.core.tokenizer import DelayRow
from duecast.errors import ConflictError, InvalidEventError

# These bound the time and memory that one user can take.
MAX_EVENTS = 500_000
MAX_OPEN_TRANSACTIONS = 10_000
MAX_ARCHIVED_PROFILE_BYTES = 6 << 20
LARGE_PROFILE_BYTES = 96 << 10  # a larger one is not stored a second time
FEWEST_SNAPSHOT_EVENTS = 4
SEQUENCES_PER_EVENT = 100_000  # above the number of any day

_FIRST_POSSIBLE: Order = (EARLIEST_US, -2 * LATEST_US, "")


class EventEffect(Struct, gc=False):
    """What a new event did: outcomes that changed and, for a transaction, what to predict from."""

    outcomes: list[Outcome]
    drawn: Debt | None = None
    row: DelayRow | None = None
    is_newest: bool = False  # nothing was folded in after `row` was taken
    was_refolded: bool = False
    awaits_more: bool = False  # it may be the first of two events that belong together


class Account:
    __slots__ = (
        "alarm_day",
        "calendar",
        "fold",
        "history",
        "last",
        "profile",
        "record",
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
        self.history = history = History(user_id, calendar, self.record, self.fold)
        self.alarm_day: int | None = None  # set since it was loaded; 0 if it needed none
        self.weight_bytes = 0  # as the cache last reckoned
        if self.fold.snapshot:
            profile, self.last, checksums = self.fold.snapshot
            self.profile, history.recent_ids = unpack_profile(profile), RecentIds("I", checksums)
            self.fold.snapshot = None
            return
        recent, start = history.recent_events(), history.archive_end
        events = sorted((event for event in recent if event.order > start.order), key=order_of)
        self.profile = Folding(start, events, self.fold.corrections, calendar).through().profile
        self.last, history.recent_ids = (
            events[-1].order if events else start.order,
            RecentIds.of(recent),
        )

    @classmethod
    def refolded(
        cls, user_id: str, calendar: Calendar, record: AccountRecord, archive: Archive
    ) -> Account:
        """From the record alone."""
        history = History(user_id, calendar, record, Fold())
        history.reindex(archive)
        account = cls(user_id, calendar, record, history.fold)
        account.history.unsaved_chunks = history.unsaved_chunks
        record.restates |= bool(account.profile.allocated_us or history.fold.corrections.reversals)
        return account

    @property
    def sequence(self) -> int:
        """Grows with every event and day. Neither depends on how events were batched."""
        record = self.record
        return (record.event_count + record.rescorings) * SEQUENCES_PER_EVENT + record.day

    def fold_to_store(self) -> Fold:
        """With a snapshot, where that saves more than it costs."""
        if (
            self.record.recent_events.count < FEWEST_SNAPSHOT_EVENTS
            or len(self.fold.archived_profile) > LARGE_PROFILE_BYTES
        ):
            return self.fold
        snapshot = pack_profile(self.profile), self.last, self.history.recent_ids.tobytes()
        return replace(self.fold, snapshot=snapshot)

    def add(self, event: Event, archive: OpenArchive) -> EventEffect | None:
        """Returns None for a duplicate."""
        order, profile, record, history = event.order, self.profile, self.record, self.history
        if record.erased_at_us:
            if event.at_us > record.erased_at_us:
                raise InvalidEventError("the user was erased")
            return None
        checksum = checksum_of(*event.identity)
        if (
            order <= self.last
            or event.revision
            or event.void
            or history.recent_ids.has(checksum)
            or (record.chunk_ids and self.fold.archived_ids.first_mention_us(checksum))
        ):
            return self._refold(event, archive)
        if type(event) is TransactionCreated:
            self._check_room(event)
            row, touched = draw(profile, event, self.calendar)
            effect = EventEffect([], touched[0], row, touched[0].unpaid_e4 == event.amount_e4)
        elif type(event) is RepaymentSettled and self._is_plain(event):
            effect, touched = EventEffect([]), profile.apply(event, self.calendar)
        else:
            return self._refold(event, archive)
        history.append(event)
        history.recent_ids.add(checksum)
        self.last = order
        if not record.event_count % EVENTS_PER_MARK:
            history.mark(order, profile)
        if profile.allocated_us:
            record.restates = True
            touched = list({id(debt): debt for debt in touched}.values())
        for debt in touched:
            if outcome := debt.outcome(record.day):
                effect.outcomes.append(outcome)
        return effect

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

    def set_back(self, day: int) -> list[Outcome]:
        """Undo days that have not come. Returns the outcomes that this changes."""
        record, outcomes = self.record, []
        for debt in self.profile.debts.values():
            if (outcome := debt.outcome(day)) != debt.outcome(record.day):
                outcomes.append(outcome or Outcome(debt.transaction, "retracted"))
        record.day, record.restates = day, record.restates or bool(outcomes)
        record.rescorings += 1
        record.warnings.highs = [(score, min(last, day)) for score, last in record.warnings.highs]
        return outcomes

    def end_backfill(self, outcomes: list[Outcome]) -> dict[str, Debt | None]:
        """Adds the outcomes that waited. Returns the open debts, those that it brought in full."""
        record, debts = self.record, self.profile.debts
        assert record.backfill
        backfill, record.backfill = record.backfill, None
        told = {outcome.transaction.transaction_id for outcome in outcomes}
        waiting = (debts[key] for key in sorted(backfill.unsaid & debts.keys() - told))
        outcomes += filter(None, (debt.outcome(record.day) for debt in waiting))
        if (behind := backfill.published_sequence - self.sequence) >= 0:
            record.rescorings += behind // SEQUENCES_PER_EVENT + 1
        return {
            key: debt if key in backfill.drawn else None
            for key, debt in debts.items()
            if debt.unpaid_e4
        }

    def _is_plain(self, repayment: RepaymentSettled) -> bool:
        """It pays what is unpaid, and so can undo no outcome."""
        debts = self.profile.debts
        if repayment.reverses or repayment.allocations_e4 or self.profile.disputed:
            return False
        if debt := debts.get(repayment.transaction_id):
            return debt.unpaid_e4 > 0
        return not repayment.transaction_id and self.record.event_count < MAX_EVENTS

    def _refold(self, event: Event, archive: OpenArchive) -> EventEffect | None:
        history, fold, recent = self.history, self.fold, self.history.recent_events()
        if (own := self._mentions_of_new(event, recent, archive)) is None:
            return None
        self._check_room(event)
        versions = [each for each in own if each.identity == event.identity]
        involved = [event, *versions, *self._reversed_by([event, *versions], recent, archive)]
        named = {key for each in involved for key in each.named}
        amends = isinstance(event, AccountAmended)
        sought = named if amends else named - self.profile.debts.keys()
        naming = history.mentioning({(TRANSACTION_TAG, key) for key in sought}, recent, archive)
        affected = involved + own + [e for e in naming if amends and type(e) is AccountAmended]
        restates_limit = any(getattr(each, "kind", "") == "limit_restated" for each in involved)
        reach = _FIRST_POSSIBLE if restates_limit else min(map(order_of, affected))
        start, earlier = history.rewind(reach, recent, archive)

        corrections, was = fold.corrections, self.profile
        history.append(event)
        for mention in mentioned_by(event):
            history.recent_ids.add(checksum_of(*mention))
        fold.corrections = corrections.after([event])
        # A correction keeps the forecast that was made, and acted on, at the time.
        last = max(versions, key=attrgetter("revision"), default=None)
        is_newest = not last or event.revision > last.revision
        is_new_debt = type(event) is TransactionCreated and is_newest and (not last or last.void)
        events = sorted([*earlier, event], key=order_of)
        after = history.refold(start, events, event.identity[1] if is_new_debt else None)
        self.profile, self.last = after.profile, max(self.last, event.order)
        self._note_unmatched(sought, [*naming, event])

        is_reversal = type(event) is RepaymentSettled and bool(event.reverses)
        corrects = bool(versions or event.revision or event.void or amends or is_reversal)
        allocates = max(was.allocated_us, after.profile.allocated_us) >= reach[0]
        before, keys = was.debts, named
        if corrects or allocates or own or (sought and not is_new_debt):
            self.record.restates = True
            before = Folding(start, earlier, corrections, self.calendar).through().debts
            keys = named if restates_limit else {*before, *after.debts}
        effect = EventEffect(self._news(keys, before, after.debts), *after.drawn or ())
        if is_newest and type(event) is not RepaymentSettled:
            effect.outcomes += self._withdrawn(event, own, after.debts, effect.outcomes)
        effect.was_refolded = True
        effect.awaits_more = corrects or not fold.unmatched.isdisjoint(named)
        return effect

    def _mentions_of_new(
        self, event: Event, recent: list[Event], archive: OpenArchive
    ) -> list[Event] | None:
        """The events that mention its id, or None if it is one of them."""
        identity, at_us = event.identity, event.at_us
        of_its_time = [each for each in recent if each.at_us == at_us]
        for each in of_its_time + self.history.archived(archive, at_us, at_us):
            if each.identity == identity and each == replace(
                event, recorded_at_us=each.recorded_at_us
            ):
                return None
        own = self.history.mentioning({identity}, recent, archive)
        if any(each.identity == identity and each.revision == event.revision for each in own):
            raise ConflictError(
                f"{event.id_field} {identity[1]!r} is known with different content: "
                "send a correction with a higher revision"
            )
        return own

    def _reversed_by(
        self, events: list[Event], recent: list[Event], archive: OpenArchive
    ) -> list[Event]:
        reversals = (each for each in events if isinstance(each, RepaymentSettled))
        ids = {(REPAYMENT_TAG, each.reverses) for each in reversals if each.reverses}
        found = self.history.mentioning(ids, recent, archive) if ids else []
        return [each for each in found if each.identity in ids]

    def _note_unmatched(self, sought: set[str], naming: list[Event]) -> None:
        fold = self.fold
        drawn = {each.transaction_id for each in naming if isinstance(each, TransactionCreated)}
        claimed = {key for each in fold.corrections.standing(naming) for key in each.named}
        missing = sought & claimed - drawn
        if missing != sought & fold.unmatched:
            fold.unmatched = fold.unmatched - sought | missing

    def _news(
        self, keys: set[str], before: dict[str, Debt], after: dict[str, Debt]
    ) -> list[Outcome]:
        news, day = [], self.record.day
        for key in sorted(keys & after.keys()):
            earlier, outcome = key in before and before[key].outcome(day), after[key].outcome(day)
            if earlier and not outcome:
                outcome = Outcome(after[key].transaction, "retracted")
            if outcome and outcome.is_news(earlier or None):
                self.record.restates |= bool(earlier and earlier.closed)
                news.append(outcome)
        return news

    def _withdrawn(
        self, event: Event, own: list[Event], debts: dict[str, Debt], news: list[Outcome]
    ) -> list[Outcome]:
        """A run that crashed may have read the topics in another order, and published an outcome.

        So a debt that has none, now that its terms or its repayments have changed, says so.
        """
        if isinstance(event, TransactionCreated):
            if event.void:
                return [Outcome(event, "cancelled")]
            repayments = [
                e for e in self.fold.corrections.standing(own) if e.identity[0] == REPAYMENT_TAG
            ]
            if not event.revision and len(repayments) == len(own):
                return []
        told = {outcome.transaction.transaction_id for outcome in news}
        return [
            debts[key].outcome(self.record.day) or Outcome(debts[key].transaction, "retracted")
            for key in event.named
            if key in debts and key not in told
        ]

    def _check_room(self, event: Event) -> None:
        """An open debt can always be repaid."""
        record, debts = self.record, self.profile.debts
        is_drawn = type(event) is TransactionCreated
        held = len(debts) if is_drawn else len(self.fold.unmatched)
        is_full = (
            held >= MAX_OPEN_TRANSACTIONS
            or len(self.fold.archived_profile) > MAX_ARCHIVED_PROFILE_BYTES
        )
        if not is_full and record.event_count < MAX_EVENTS:
            return
        if event.named[0] in debts if event.named else debts:
            return
        if record.event_count >= MAX_EVENTS:
            raise InvalidEventError(f"the user already has {MAX_EVENTS:,} events")
        noun = "open transactions" if is_drawn else "debts that are named and never sent"
        raise InvalidEventError(f"the user has no room for more than {held:,} {noun}")
