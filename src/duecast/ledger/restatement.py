"""The events that bring one user's published account to what a later export says."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from duecast.core.calendar import Calendar
from duecast.core.debt import Debt
from duecast.core.events import (
    AMENDMENT_TAG,
    NO_CURRENCY,
    REPAYMENT_TAG,
    TRANSACTION_TAG,
    AccountAmended,
    Event,
    Identity,
    RepaymentSettled,
    TransactionCreated,
    known_us,
)
from duecast.core.folding import order_of
from duecast.core.profile import profile_of
from duecast.ledger.table import (
    CREDITED_SUFFIX,
    DERIVED_PREFIX,
    DISPUTE_SUFFIX,
    LOST_SUFFIX,
    PAID_SUFFIX,
)

EXTENSION_SUFFIX = "/due"
_CLEARING_SUFFIXES = (PAID_SUFFIX, CREDITED_SUFFIX, LOST_SUFFIX)
ROW_SUFFIXES = [*_CLEARING_SUFFIXES, DISPUTE_SUFFIX, EXTENSION_SUFFIX]
_OWN_ID = re.compile(rf"({'|'.join(ROW_SUFFIXES)})(/\d+|/end)?")


@dataclass(frozen=True)
class Export:
    """What holds for all of an export's users."""

    age_us: int
    last_us: int  # of the dates in it
    calendar: Calendar
    columns: set[str]  # that the ledger has
    movement_kinds: set[str]  # of which it lists all from `movements_from_us` on
    movements_from_us: int
    complete: bool
    has_moved: Callable[[TransactionCreated], bool]  # to another user


class Restatement:
    def __init__(
        self,
        export: Export,
        published: list[Event],
        listed: list[Event],
        voided: set[str],
        shown_us: Callable[[str], int],
        is_whole: bool,
    ) -> None:
        """`shown_us` says when an export last listed a debt. `is_whole`: no row was skipped."""
        self._export, self._published, self._shown_us = export, published, shown_us
        self._known, self._wanted = _newest(published), _newest(listed)
        self._stated = [each for each in self._wanted.values() if type(each) is TransactionCreated]
        self._naming = defaultdict[str, list[Event]](list)  # what stands, by debt
        undone = {getattr(each, "reverses", None) for each in self._standing()}
        for event in self._standing():
            if not (type(event) is RepaymentSettled and event.repayment_id in undone):
                for key in event.named if type(event) is not TransactionCreated else ():
                    self._naming[key].append(event)
        self.changes: dict[Identity, Event] = {}

        self._listed = {each.transaction_id for each in self._stated} | voided
        self._set_limits()
        for debt in self._stated:
            self._restate_debt(debt)
        for debt in list(self._standing(TransactionCreated)):
            if debt.transaction_id in voided or self._was_replaced(debt):
                self._listed.add(debt.transaction_id)
                self._withdraw(debt)
                self._restate_clearing(debt)
        for event in self._wanted.values():
            if type(event) is not TransactionCreated and not row_suffix(event):
                self._put(event)
        for event in list(self._standing()) if is_whole else ():
            if self._was_dropped(event):
                self._withdraw(event)
        self.omitted = self._open_and_omitted()
        for key in self.omitted if export.complete and is_whole else ():
            self._add_undated(self._known[TRANSACTION_TAG, key], PAID_SUFFIX, "payment", None)

    def _standing(self, kind: Any = object) -> Iterable[Any]:
        return (each for each in self._known.values() if not each.void and isinstance(each, kind))

    def _put(self, event: Event) -> None:
        """Make it stand, unless it does, or what stands is newer than the export."""
        known, age_us = self._known.get(event.identity), self._export.age_us
        if known is None:
            if not event.void:
                # It is backdated if an earlier export should have had it.
                is_late = event.at_us <= self._shown_us("")
                recorded_at_us = event.recorded_at_us or (age_us if is_late else event.at_us)
                self.changes[event.identity] = replace(event, recorded_at_us=recorded_at_us)
            return
        as_known = replace(event, revision=known.revision, recorded_at_us=known.recorded_at_us)
        if as_known != known and not (known.void and event.void) and known_us(known) <= age_us:
            revised = replace(event, revision=known.revision + 1, recorded_at_us=age_us)
            self.changes[event.identity] = revised

    def _withdraw(self, known: Event) -> None:
        self._put(replace(known, void=True))

    def _set_limits(self) -> None:
        """A limit on all of a user's rows is the present one, and one event restates them all."""
        self._limits_kept = set[str]()
        for currency in {each.currency for each in self._stated}:
            rows = [each for each in self._stated if each.currency == currency]
            limits_e4 = {each.credit_limit_e4 for each in rows}
            restated = self._known.get((AMENDMENT_TAG, key := f"limit/{currency}"))
            if "credit_limit" in self._export.columns and len(limits_e4) > 1:
                if restated:
                    self._withdraw(restated)
                continue
            self._limits_kept.add(currency)
            present_e4 = set[int | None]()
            for row in rows:
                known = self._known.get(row.identity, row)
                assert type(known) is TransactionCreated
                if (
                    type(restated) is AccountAmended
                    and not restated.void
                    and row.at_us <= restated.at_us
                ):
                    present_e4.add(restated.amount_e4)
                else:
                    present_e4.add(known.credit_limit_e4)
            if "credit_limit" in self._export.columns and present_e4 != limits_e4:
                at_us, user_id = max(each.at_us for each in rows), rows[0].user_id
                limit = AccountAmended(key, user_id, at_us, "limit_restated", currency=currency)
                self._put(
                    replace(limit, amount_e4=limits_e4.pop(), recorded_at_us=self._export.age_us)
                )

    def _restate_debt(self, stated: TransactionCreated) -> None:
        known = self._known.get(stated.identity)
        if type(known) is TransactionCreated:
            keeps_limit = stated.currency in self._limits_kept
            stated = replace(
                stated,
                currency=known.currency if stated.currency == NO_CURRENCY else stated.currency,
                due_at_us=self._first_due_us(stated, known),
                credit_limit_e4=(known if keeps_limit else stated).credit_limit_e4,
                attributes=known.attributes,
            )
        self._put(stated)
        self._restate_clearing(stated)
        self._restate_dispute(stated)

    def _first_due_us(self, stated: TransactionCreated, known: TransactionCreated) -> int | None:
        """A later due date extends a debt that was shown overdue, and else corrects it."""
        key, day_at = stated.transaction_id, self._export.calendar.day_at
        if "due_at" not in self._export.columns:
            return known.due_at_us
        extensions = [e for e in self._naming.get(key, ()) if getattr(e, "kind", "") == "extension"]
        if stated.due_at_us == known.due_at_us and not extensions:
            return known.due_at_us
        due_us, first_due_us = stated.due_at_us or stated.at_us, known.due_at_us or known.at_us
        dues_us = {each.identity: getattr(each, "due_at_us", 0) for each in extensions}
        ours = [each for each in extensions if row_suffix(each)]
        too_late = [each for each in ours if dues_us[each.identity] > due_us]
        for extension in too_late:
            self._withdraw(extension)
        if due_us in dues_us.values():
            return known.due_at_us
        shown_us = self._shown_us(key)
        was_overdue = day_at(shown_us) > day_at(first_due_us) and key in self._open_before
        if day_at(due_us) <= day_at(first_due_us) or not (was_overdue or extensions):
            return stated.due_at_us
        at_us = min((each.at_us for each in too_late), default=shown_us)
        own_id = self._fresh_id(AMENDMENT_TAG, key + EXTENSION_SUFFIX)
        self._put(AccountAmended(own_id, known.user_id, at_us, "extension", key, due_us))
        return known.due_at_us

    def _restate_clearing(self, debt: TransactionCreated) -> None:
        """The repayments that only the debt's own row tells of."""
        key, naming = debt.transaction_id, self._naming.get(debt.transaction_id, ())
        for suffix in _CLEARING_SUFFIXES:
            wanted = self._wanted.get((REPAYMENT_TAG, key + suffix))
            if not (wanted or naming):
                continue
            ours = [each for each in naming if row_suffix(each) == suffix]
            if type(wanted) is RepaymentSettled and wanted.amount_e4 and suffix != LOST_SUFFIX:
                wanted = self._beside_others(wanted, debt)
            if type(wanted) is RepaymentSettled and wanted.undated and debt.identity in self._known:
                # What was cleared stays as it was dated, and only the increase is added.
                whole_e4 = wanted.amount_e4 or debt.amount_e4
                more_e4 = whole_e4 - sum(each.amount_e4 or whole_e4 for each in ours)
                if more_e4 > 0:
                    self._add_undated(debt, suffix, wanted.kind, wanted.amount_e4 and more_e4)
                if more_e4 >= 0:
                    continue
            for event in ours:
                if not wanted or event.identity != wanted.identity:
                    self._withdraw(event)
            if type(wanted) is RepaymentSettled:
                in_so_many_words = replace(wanted, amount_e4=debt.amount_e4, currency=debt.currency)
                is_so = wanted.amount_e4 is None and any(
                    each
                    == replace(
                        in_so_many_words, revision=each.revision, recorded_at_us=each.recorded_at_us
                    )
                    for each in ours
                )
                if not is_so:
                    self._put(wanted)

    def _beside_others(
        self, wanted: RepaymentSettled, debt: TransactionCreated
    ) -> RepaymentSettled | None:
        """Less what was published for the debt by other means, and stays."""
        key, amount_e4 = debt.transaction_id, wanted.amount_e4 or 0
        for each in self._naming.get(key, ()):
            is_other = not (
                row_suffix(each) or each.identity in self._wanted or self._was_dropped(each)
            )
            if type(each) is RepaymentSettled and is_other:
                amount_e4 -= (each.allocations_e4 or {}).get(key, each.amount_e4 or debt.amount_e4)
        rest = replace(wanted, amount_e4=amount_e4, currency=debt.currency)
        return rest if amount_e4 > 0 else None

    def _add_undated(self, debt: Event, suffix: str, kind: Any, amount_e4: int | None) -> None:
        """As of when it was last shown open, so that the lateness which was shown stays."""
        key = debt.identity[1]
        at_us, own_id = (
            max(self._shown_us(key), debt.at_us),
            self._fresh_id(REPAYMENT_TAG, key + suffix),
        )
        self._put(RepaymentSettled(own_id, key, debt.user_id, at_us, amount_e4, kind, undated=True))

    def _restate_dispute(self, debt: TransactionCreated) -> None:
        key = debt.transaction_id
        identity = AMENDMENT_TAG, key + DISPUTE_SUFFIX
        wanted, known = self._wanted.get(identity), self._known.get(identity)
        if not (wanted or known):
            return
        ended = self._known.get((AMENDMENT_TAG, end_id := f"{identity[1]}/end"))
        if not wanted:
            if not ended or ended.void:
                self._put(
                    AccountAmended(end_id, debt.user_id, self._export.age_us, "dispute_ended", key)
                )
            return
        if ended:
            self._withdraw(ended)
        is_guess = wanted.at_us in (max(debt.due_at_us or 0, debt.at_us), self._export.last_us)
        if not (is_guess and debt.identity in self._known):
            self._put(wanted)
        elif not known:
            self._put(replace(wanted, at_us=max(wanted.at_us, self._shown_us(key))))

    def _was_replaced(self, debt: TransactionCreated) -> bool:
        """It is listed under another user or, where ids are derived, with another id."""
        if debt.transaction_id in self._listed:
            return False
        if not debt.transaction_id.startswith(DERIVED_PREFIX):
            return self._export.has_moved(debt)
        return debt.at_us in self._new_rows or (debt.amount_e4, debt.due_at_us) in self._new_rows

    @cached_property
    def _new_rows(self) -> set[object]:
        new = [each for each in self._stated if each.identity not in self._known]
        return {*(e.at_us for e in new), *((e.amount_e4, e.due_at_us) for e in new if e.due_at_us)}

    def _was_dropped(self, event: Event) -> bool:
        """It is of a kind that the export lists, about what it lists, and is no longer there."""
        export = self._export
        if isinstance(event, TransactionCreated) or event.identity in self._wanted:
            return False
        kind = "payment" if event.kind == "reversal" else event.kind
        if kind not in export.movement_kinds or event.at_us < export.movements_from_us:
            return False
        if isinstance(event, RepaymentSettled) and event.reverses:
            return (REPAYMENT_TAG, event.reverses) in self._wanted
        if event.named:
            about_listed = not self._listed.isdisjoint(event.named)
            unknown = all((TRANSACTION_TAG, key) not in self._known for key in event.named)
            return not row_suffix(event) and (about_listed or (unknown and self._lists_all))
        return self._lists_all or event.at_us >= min(
            (e.at_us for e in self._stated), default=export.age_us
        )

    @cached_property
    def _lists_all(self) -> bool:
        debts = self._standing(TransactionCreated)
        return bool(self._listed) and all(each.transaction_id in self._listed for each in debts)

    @cached_property
    def _open_before(self) -> dict[str, Debt]:
        return self._open_after(())

    def _open_and_omitted(self) -> list[str]:
        debts = self._standing(TransactionCreated)
        unlisted = [
            e
            for e in debts
            if e.transaction_id not in self._listed and e.at_us <= self._export.age_us
        ]
        still_open = self._open_after(self.changes.values()) if unlisted else {}
        return [each.transaction_id for each in unlisted if each.transaction_id in still_open]

    def _open_after(self, changes: Iterable[Event]) -> dict[str, Debt]:
        events = sorted(_newest([*self._published, *changes]).values(), key=order_of)
        debts = profile_of(events, self._export.calendar).debts
        return {key: debt for key, debt in debts.items() if debt.unpaid_e4}

    def _fresh_id(self, tag: int, first_id: str) -> str:
        own_id, number = first_id, 1
        while (tag, own_id) in self._known:
            own_id = f"{first_id}/{(number := number + 1)}"
        return own_id


def _newest(events: Iterable[Event]) -> dict[Identity, Event]:
    """Of two with one revision the first stands, as the worker refuses the other."""
    newest: dict[Identity, Event] = {}
    for event in events:
        if event.revision > newest.setdefault(event.identity, event).revision:
            newest[event.identity] = event
    return newest


def row_suffix(event: Event) -> str | None:
    """For an event that was made from a debt's own row, the suffix of its kind."""
    key, own_id = event.named[0] if event.named else None, event.identity[1]
    if key and own_id.startswith(key) and (own := _OWN_ID.fullmatch(own_id, len(key))):
        return own[1]
    return None
