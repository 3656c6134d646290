"""What a user's debts in one currency say of them: open lots, and running sums that fade.

The sums are in money, so no model is needed to keep them. Three rules make them lawful:

- A payment earns by the part of its term that it used, as of its due day at the latest. So paying
  later earns no more, and a credit note earns nothing.
- Lateness is booked when money is cleared, however it is cleared, and fades from then. Until
  then it counts as if cleared today. So clearing adds none, and waiting does.
- Lateness is booked by the layer of the lot that was cleared, so splitting a lot changes nothing.
"""

import struct
from math import log1p, log2
from operator import add, mul

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from duecast.core.debt import MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS, Debt
from duecast.core.events import RepaymentKind
from duecast.core.lots import Lot
from duecast.core.units import DAY_US

HALF_LIVES = (20, 90, 500)
YEARS, YEAR_DAYS = 5, 365
MEMORY_DAYS = YEARS * YEAR_DAYS  # after which nothing counts
FULL_TERM_DAYS = 30  # a shorter term earns only its share of this

_days = np.arange(MAX_DELAY_DAYS + 1)
# By days late, each measure of lateness. The rooted weigh a lot by its amount's square root.
LATENESS = np.column_stack(
    [_days.clip(0, 3) / 3, np.log1p(_days), _days > 30, _days > 0, (_days - 5).clip(0, 25) / 25]
)
LINEAR_MEASURES, ROOTED_MEASURES = 3, 2
MEASURES = LINEAR_MEASURES + ROOTED_MEASURES
DAILY_FADE = 0.5 ** (1 / np.array(HALF_LIVES))

# Each packed sum starts with its day. Earnings by half-life are followed by those by year.
_EARNED = struct.Struct(f"<{1 + len(HALF_LIVES) + YEARS}d")
_LATENESS = struct.Struct(f"<{1 + len(HALF_LIVES) * MEASURES}d")
NO_EARNINGS, NO_LATENESS = bytes(_EARNED.size), bytes(_LATENESS.size)
_FAST, _MIDDLE, _SLOW = DAILY_FADE.tolist()
_BY_DAYS_LATE = LATENESS.tolist()
_DAYS_BEFORE_2100 = 1 << 16


class Late(Struct, array_like=True, frozen=True, gc=False):
    """A late clearing, for a reason to name."""

    rank: float = 0.0  # the logarithm of its weight on any one day
    amount_e4: int = 0
    days: int = 0


class EvidenceRow(Struct, gc=False):
    """Evidence at one moment."""

    currency: str
    earned_on_terms: bytes
    earned_without_terms: bytes
    lateness: bytes
    lots: bytes
    owed_e4: int
    limit_e4: int | None
    repaid_e4: int
    worst: Late


class Evidence(Struct, array_like=True, gc=False):
    lots: dict[int, Lot] = {}
    packed_lots: dict[int, bytes] = {}
    earned_on_terms: bytes = b""
    earned_without_terms: bytes = b""
    lateness: bytes = b""
    owed_e4: int = 0
    repaid_e4: int = 0
    worst: Late = Late()
    limit_e4: int | None = None  # the newest that was stated
    limit_local_us: int = 0
    forgiven_day: int = 0  # the next on which a write-off is a year old
    repaid_at_once_e4: dict[int, int] | None = None  # lots repaid on their own day may yet grow

    @property
    def lost_e4(self) -> int:
        return sum(lot.lost_e4 for lot in self.lots.values()) if self.forgiven_day else 0

    def earned_e4(self, day: int, without_terms: bool) -> float:
        """At the longest half-life."""
        sums = [self.earned_on_terms] + [self.earned_without_terms] * without_terms
        unpacked = (_EARNED.unpack(each) for each in sums if each)
        return float(
            sum(each[len(HALF_LIVES)] * _SLOW ** max(day - each[0], 0) for each in unpacked)
        )

    def row(self, currency: str) -> EvidenceRow:
        return EvidenceRow(
            currency,
            self.earned_on_terms,
            self.earned_without_terms,
            self.lateness,
            b"".join(self.packed_lots.values()),
            self.owed_e4,
            self.limit_e4,
            self.repaid_e4,
            self.worst,
        )

    def draw(self, amount_e4: int, limit_e4: int | None, local_us: int, due_day: int) -> None:
        if limit_e4 is not None:
            if local_us == self.limit_local_us:  # so that ids sway no score
                limit_e4 = max(limit_e4, self.limit_e4 or 0)
            self.limit_e4, self.limit_local_us = limit_e4, local_us
        self.owe(amount_e4, local_us // DAY_US, due_day)

    def owe(self, amount_e4: int, day: int, due_day: int) -> None:
        """`day` is that of creation."""
        key = due_day * _DAYS_BEFORE_2100 + day
        lot = self.lots.get(key)
        if lot is None:
            earlier_e4 = self.repaid_at_once_e4.get(key, 0) if self.repaid_at_once_e4 else 0
            lot = self.lots[key] = Lot(day, due_day, earlier_e4)
        lot.amount_e4 += amount_e4
        lot.unpaid_e4 += amount_e4
        self.owed_e4 += amount_e4
        self.packed_lots[key] = lot.packed()

    def reduce(
        self,
        debt: Debt,
        kind: RepaymentKind,
        day: int,
        cut_e4: int,
        written_off_e4: int = 0,
        excused_days: int = 0,
    ) -> None:
        """`cut_e4` less of the debt is unpaid, and `written_off_e4` more is written off."""
        key = debt.due_day * _DAYS_BEFORE_2100 + debt.created_local_us // DAY_US
        if (lot := self.lots.get(key)) is None:  # forgiven
            return
        if kind == "write_off":
            if cut_e4:
                lot.lost_e4, lot.write_off_day = lot.lost_e4 + cut_e4, day
                self.forgiven_day = self.forgiven_day or day + WRITE_OFF_MEMORY_DAYS
        elif cut_e4:
            if (days_late := day - lot.due_day - excused_days) > 0:
                self._book_late(lot, cut_e4, day, days_late)
            if kind == "payment":
                self._earn(lot, cut_e4, day)
        if written_off_e4:
            written_off_e4 = max(written_off_e4, -lot.written_off_e4)  # it may have been forgiven
            lot.written_off_e4 += written_off_e4
        lot.unpaid_e4 -= cut_e4
        self.owed_e4 += written_off_e4 - cut_e4
        self._keep(key, lot)
        if day <= lot.created_day and key not in self.lots:
            others = (self.repaid_at_once_e4 or {}).items()
            same_day = {k: e4 for k, e4 in others if k % _DAYS_BEFORE_2100 == lot.created_day}
            self.repaid_at_once_e4 = same_day | {key: lot.amount_e4}

    def copy(self) -> Evidence:
        return replace(self, lots=dict(self.lots), packed_lots=dict(self.packed_lots))

    def postpone(self, debt: Debt, amount_e4: int, days: int) -> None:
        """Make part of a debt due later, and book nothing. It may be used on a `copy`."""
        key = debt.due_day * _DAYS_BEFORE_2100 + debt.created_local_us // DAY_US
        lot, later_key = self.lots[key], key + days * _DAYS_BEFORE_2100
        later = self.lots.get(later_key) or Lot(lot.created_day, lot.due_day + days)
        whole_e4, unpaid_e4 = later.amount_e4 + lot.amount_e4, later.unpaid_e4 + amount_e4
        self._keep(later_key, replace(later, amount_e4=whole_e4, unpaid_e4=unpaid_e4))
        self._keep(key, replace(lot, unpaid_e4=lot.unpaid_e4 - amount_e4))

    def forgiven_by(self, day: int) -> Evidence:
        """With write-offs of over a year ago closed as late. It changes only a copy."""
        if not 0 < self.forgiven_day <= day:
            return self
        after = self.copy()
        after.forgiven_day = 0
        lost = [(lot.write_off_day, key) for key, lot in self.lots.items() if lot.lost_e4]
        for write_off_day, key in sorted(lost):
            forgiven_day, lot = write_off_day + WRITE_OFF_MEMORY_DAYS, self.lots[key]
            if forgiven_day > day:
                after.forgiven_day = forgiven_day
                break
            after._book_late(
                lot, lot.lost_e4, forgiven_day, max(forgiven_day - lot.due_day, MAX_DELAY_DAYS)
            )
            after.owed_e4 -= lot.written_off_e4
            after._keep(key, replace(lot, lost_e4=0, written_off_e4=0))
        return after

    def _keep(self, key: int, lot: Lot) -> None:
        if lot.unpaid_e4 or lot.lost_e4:
            self.lots[key], self.packed_lots[key] = lot, lot.packed()
        else:
            del self.lots[key], self.packed_lots[key]

    def _earn(self, lot: Lot, amount_e4: int, paid_day: int) -> None:
        self.repaid_e4 += amount_e4
        terms, day = (
            lot.due_day - lot.created_day,
            paid_day if paid_day < lot.due_day else lot.due_day,
        )
        if not terms:
            self.earned_without_terms = _earned(self.earned_without_terms, amount_e4, lot.due_day)
        elif day > lot.created_day:
            used = (day - lot.created_day) / (terms if terms > FULL_TERM_DAYS else FULL_TERM_DAYS)
            self.earned_on_terms = _earned(self.earned_on_terms, amount_e4 * used, day)

    def _book_late(self, lot: Lot, amount_e4: int, day: int, days_late: int) -> None:
        last_day, *sums = _LATENESS.unpack(self.lateness or NO_LATENESS)
        top_e4, gap = lot.unpaid_e4 + lot.lost_e4, max(day - last_day, 0)
        root = top_e4**0.5 - (top_e4 - amount_e4) ** 0.5
        layers = [amount_e4] * LINEAR_MEASURES + [root] * ROOTED_MEASURES
        added = [*map(mul, layers, _BY_DAYS_LATE[min(days_late, MAX_DELAY_DAYS)])]
        fades = [_FAST**gap] * MEASURES + [_MIDDLE**gap] * MEASURES + [_SLOW**gap] * MEASURES
        self.lateness = _LATENESS.pack(
            day, *map(add, map(mul, sums, fades), added * len(HALF_LIVES))
        )
        rank = log2(amount_e4**0.5 * log1p(days_late)) + day / HALF_LIVES[-1]
        if rank > self.worst.rank:
            self.worst = Late(rank, amount_e4, days_late)


def _earned(packed: bytes, amount: float, day: int) -> bytes:
    """The years are counted back from that of the sums' own day."""
    last_day, fast, middle, slow, *years = _EARNED.unpack(packed or NO_EARNINGS)
    gap, new_years = day - last_day, int(day // YEAR_DAYS - last_day // YEAR_DAYS)
    if gap >= 0:
        fast, middle = fast * _FAST**gap + amount, middle * _MIDDLE**gap + amount
        if new_years:
            years = ([0.0] * min(new_years, YEARS) + years)[:YEARS]
        years[0] += amount
        return _EARNED.pack(day, fast, middle, slow * _SLOW**gap + amount, *years)
    fast, middle = fast + amount * _FAST**-gap, middle + amount * _MIDDLE**-gap
    if -new_years < YEARS:
        years[-new_years] += amount
    return _EARNED.pack(last_day, fast, middle, slow + amount * _SLOW**-gap, *years)
