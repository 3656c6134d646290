"""What to publish of an export, given what was published before."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from heapq import merge
from itertools import chain
from operator import attrgetter

import polars as pl

from duecast.core.archive import unpack_events
from duecast.core.calendar import Calendar
from duecast.core.events import Event, RepaymentSettled, TransactionCreated
from duecast.core.folding import order_of
from duecast.core.packed_list import PackedList
from duecast.core.units import micros_of, time_of
from duecast.ledger.events import events_by_user, ledger_events
from duecast.ledger.read import Reading
from duecast.ledger.restatement import ROW_SUFFIXES, Export, Restatement, row_suffix
from duecast.ledger.table import span_of, with_event_columns
from duecast.schemas.records import ExportPublished, Record, record_of

# With more payments missing from its start, a file covers only the newest period.
FEWEST_EARLIER_PAYMENTS, EARLIER_SHARE = 3, 0.01


@dataclass
class Publication:
    newcomers: pl.DataFrame  # the rows of users of whom nothing was published
    changes: list[Event] = field(default_factory=list)
    exports: list[ExportPublished] = field(default_factory=list)
    omitted: list[tuple[str, str]] = field(default_factory=list)  # open debts: user and id
    outdated_users: int = 0  # whom a newer export has listed
    earlier_payments: int = 0  # which the export does not reach back to

    def records(self) -> Iterator[Record]:
        changes = map(record_of, sorted(self.changes, key=order_of))
        return merge(ledger_events(self.newcomers), changes, key=attrgetter("at"))


def publication_of(
    reading: Reading,
    exported_at: datetime,
    complete: bool,
    calendar: Calendar,
    published: Mapping[str, PackedList],
    last_exports: Mapping[str, ExportPublished],
) -> Publication:
    ledger, voided = reading.ledger, reading.voided.rows_by_key("user_id")
    is_known = ledger["user_id"].is_in(list(published))
    result = Publication(ledger.filter(~is_known))
    result.exports = [
        ExportPublished(u, exported_at, {}) for u in result.newcomers["user_id"].unique()
    ]
    movements_from_us = 0
    if reading.movement_kinds and not complete:
        movements_from_us, result.earlier_payments = _reach_of_payments(ledger, published)
    age_us = micros_of(min(exported_at, max(datetime.now(UTC), span_of(ledger)[1])))

    @cache
    def listed_debts() -> dict[str, tuple[int, int]]:
        debts = ledger.drop_nulls("created_at")
        values = debts.select(pl.col("created_at").dt.epoch("us"), pl.col("amount").to_physical())
        return dict(zip(debts["transaction_id"], values.rows(), strict=True))

    def has_moved(debt: TransactionCreated) -> bool:
        return listed_debts().get(debt.transaction_id) == (debt.at_us, debt.amount_e4)

    columns, last_us = set(reading.files[0].headers), micros_of(span_of(ledger)[1])
    kinds = reading.movement_kinds
    export = Export(
        age_us, last_us, calendar, columns, kinds, movements_from_us, complete, has_moved
    )
    listed = ((own[0].user_id, own) for own in events_by_user(ledger.filter(is_known)))
    unlisted = (
        (user_id, list[Event]()) for user_id in sorted(published.keys() - set(ledger["user_id"]))
    )
    for user_id, own in chain(listed, unlisted):
        last = last_exports.get(user_id)
        if last and last.exported_at > exported_at:
            result.outdated_users += bool(own or user_id in voided)
            continue
        events = unpack_events(user_id, published[user_id])
        shown_us = _Shown(last, events, age_us)
        is_whole = reading.incomplete_users.isdisjoint((user_id, None))
        own_voided = {key for (key,) in voided.get(user_id, ())}
        restatement = Restatement(export, events, own, own_voided, shown_us, is_whole)
        result.changes += restatement.changes.values()
        result.omitted += [(user_id, key) for key in restatement.omitted]
        if own or restatement.changes:
            omitted = {key: time_of(shown_us(key)) for key in restatement.omitted}
            result.exports.append(ExportPublished(user_id, exported_at, omitted))
    return result


class _Shown:
    """When an export last listed a debt. With none, the user's newest event stands in."""

    def __init__(self, last: ExportPublished | None, events: list[Event], age_us: int) -> None:
        self._omitted, self._age_us = last.omitted if last else {}, age_us
        self._last_us = micros_of(last.exported_at) if last else max(e.at_us for e in events)

    def __call__(self, transaction_id: str) -> int:
        omitted = self._omitted.get(transaction_id)
        return min(micros_of(omitted) if omitted else self._last_us, self._age_us)


def _reach_of_payments(
    ledger: pl.DataFrame, published: Mapping[str, PackedList]
) -> tuple[int, int]:
    """From when the export lists all payments, and how many published ones are earlier."""
    rows = with_event_columns(ledger).drop_nulls("event_id")
    by_row = pl.col("event_id").str.strip_prefix(pl.col("transaction_id")).is_in(ROW_SUFFIXES)
    rows = rows.filter(~by_row.fill_null(False))
    first_us = micros_of(rows.select(pl.min("settled_at")).item() or span_of(ledger)[1])
    earlier = 0
    for user_id in published.keys() & set(ledger["user_id"]):
        events = unpack_events(user_id, published[user_id])
        paid = [e for e in events if type(e) is RepaymentSettled and e.at_us < first_us]
        own = {each.repayment_id for each in paid if not row_suffix(each)}
        earlier += len(own - {each.repayment_id for each in paid if each.void})
    is_recent = earlier > max(FEWEST_EARLIER_PAYMENTS, EARLIER_SHARE * len(rows))
    return (first_us, earlier) if is_recent else (0, 0)
