"""What later events make of earlier ones. With that worked in, a fold needs to look only back."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from duecast.core.events import AccountAmended, Event, Order, RepaymentSettled, TransactionCreated


class Early(Struct, gc=False):
    """An event dated before the debt that it names, for which it waits."""

    event: RepaymentSettled | AccountAmended

    @property
    def order(self) -> Order:
        return self.event.order


Entry = Event | Early  # what a profile folds


class Corrections(Struct, array_like=True, frozen=True, gc=False):
    """Which versions of a user's events stand."""

    revisions: dict[str, int] = {}  # the highest, where that is not 0
    reversals: dict[str, str] = {}  # by the id of each that stands, the id that it reverses

    def after(self, events: Iterable[Event]) -> Corrections:
        """`events` may come in any order."""
        revisions, reversals = self.revisions, self.reversals
        for event in events:
            if not (event.revision or (type(event) is RepaymentSettled and event.reverses)):
                continue
            if revisions is self.revisions:
                revisions, reversals = dict(revisions), dict(reversals)
            if event.revision < revisions.get(_key(event), 0):
                continue
            if event.revision:
                revisions[_key(event)] = event.revision
            if isinstance(event, RepaymentSettled):
                reversals.pop(event.repayment_id, None)
                if event.reverses and not event.void:
                    reversals[event.repayment_id] = event.reverses
        return self if revisions is self.revisions else Corrections(revisions, reversals)

    def is_newest(self, event: Event) -> bool:
        return not self.revisions or event.revision == self.revisions.get(_key(event), 0)

    def standing(self, events: Iterable[Event]) -> list[Event]:
        """Without what was replaced, voided or reversed, and without the reversals."""
        if not (self.revisions or self.reversals):
            return [event for event in events if not event.void]
        undone = {*self.reversals, *self.reversals.values()}
        return [
            event
            for event in events
            if not event.void
            and self.is_newest(event)
            and not (isinstance(event, RepaymentSettled) and event.repayment_id in undone)
        ]


def entries_of(events: Sequence[Event], corrections: Corrections | None = None) -> list[Entry]:
    """`events` are in order, and run to the user's last. Give `corrections` unless they are all."""
    entries: list[Entry] = []
    to_come, lost, limits = set[str](), set[str | None](), dict[str | None, int | None]()
    for event in reversed((corrections or _NONE.after(events)).standing(events)):
        if type(event) is TransactionCreated:
            to_come.add(event.transaction_id)
            if limits and event.currency in limits:
                event = replace(event, credit_limit_e4=limits[event.currency])
        elif type(event) is AccountAmended:
            if event.kind == "limit_restated":
                limits.setdefault(event.currency, event.amount_e4)
                continue
            if event.kind == "dispute_lost":
                lost.add(event.transaction_id)
                continue
            if event.kind == "dispute_ended":
                lost.discard(event.transaction_id)
            elif event.kind == "dispute" and event.transaction_id in lost:
                continue
            if event.transaction_id in to_come:
                entries.append(Early(event))
                continue
        elif type(event) is RepaymentSettled and (
            event.allocations_e4 or event.transaction_id in to_come
        ):
            parts = reversed(list(_parts(event)))
            entries += [Early(part) if part.transaction_id in to_come else part for part in parts]
            continue
        entries.append(event)
    entries.reverse()
    return entries


def _parts(repayment: RepaymentSettled) -> Iterator[RepaymentSettled]:
    allocations_e4, whole = repayment.allocations_e4, replace(repayment, allocations_e4=None)
    if not allocations_e4:
        yield repayment
        return
    for transaction_id, amount_e4 in sorted(allocations_e4.items()):
        yield replace(whole, transaction_id=transaction_id, amount_e4=amount_e4)
    if rest_e4 := (repayment.amount_e4 or 0) - sum(allocations_e4.values()):
        yield replace(whole, amount_e4=rest_e4)


def _key(event: Event) -> str:
    tag, event_id = event.identity
    return f"{tag}{event_id}"


_NONE = Corrections()
