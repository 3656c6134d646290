"""One transaction, what has been done about it, and how it turned out."""

from collections.abc import Container
from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct, structs

from duecast.core.events import Repayment, Transaction

MAX_DELAY_DAYS = 180
DEFAULT_AFTER_DAYS = 90
WRITE_OFF_MEMORY_DAYS = 365
ZERO = Decimal(0)
SMALLEST_RESIDUE, LARGEST_RESIDUE, RESIDUE_SHARE = Decimal("0.01"), Decimal(1), Decimal("0.001")

OutcomeStatus = Literal["settled", "written_off", "cancelled", "unpaid", "retracted"]


class Outcome(Struct, gc=False):
    transaction: Transaction
    status: OutcomeStatus
    delay_days: int | None  # for `unpaid`, at least this many
    settled_at: datetime | None
    reversals: int  # tells a second retraction from the first
    revision: int

    @property
    def closed(self) -> bool:
        return self.status not in ("unpaid", "retracted")

    @property
    def sequence(self) -> int:
        """Grows with this debt's own events and age, however they interleave with others."""
        return self.revision * 1000 + (self.status == "unpaid") * (self.delay_days or 0)

    def is_news(self, before: "Outcome | None") -> bool:
        """`unpaid` is restated at each revision, to outrank what a lagging clock said of it."""
        if before is None or self.status == "unpaid":
            return self != before
        return self != structs.replace(before, revision=self.revision)


class Debt(Struct, array_like=True, gc=False):
    transaction: Transaction
    created: float
    due_day: int
    scale: float  # the amount that would be a utilization of 1
    usual_utilization: float | None  # the user's habit before this one, once there is a habit
    token: bytes  # how the model sees it while it is owed
    unpaid: Decimal
    written_off: Decimal = ZERO
    write_off_day: int = 0
    paid_at: datetime | None = None
    paid: float = 0.0  # `paid_at` as a moment
    reversed_amount: Decimal = ZERO
    reversals: int = 0
    revision: int = 0  # how many repayments name it, a reversed one counting twice

    @property
    def utilization(self) -> float:
        return self.share(self.transaction.amount)

    def share(self, amount: Decimal) -> float:
        share = float(amount) / self.scale
        return share if share < 1 else 1.0

    def reduce(self, repayment: Repayment, moment: float) -> Decimal:
        """Apply a payment, credit note or write-off. Returns how much less is owed."""
        owed = self.unpaid + self.written_off
        amount = owed if repayment.amount is None else repayment.amount
        cut = min(amount, self.unpaid)
        self.unpaid -= cut
        if repayment.kind == "write_off":
            if cut:
                self.written_off += cut
                self.write_off_day = int(moment)
            return ZERO
        if self.written_off:
            self.written_off -= min(amount - cut, self.written_off)
        if cut and repayment.kind == "payment":
            self.paid_at, self.paid = repayment.settled_at, moment
        if self.unpaid and self._is_residue(self.unpaid):
            self.unpaid = ZERO
        return owed - self.unpaid - self.written_off

    def count(self, repayment: Repayment, voided: Container[str]) -> None:
        if repayment.kind != "reversal":
            self.revision += 2 if repayment.repayment_id in voided else 1

    def note_reversed(self, repayment: Repayment) -> None:
        self.reversed_amount += repayment.amount or self.transaction.amount
        self.reversals += 1

    def outcome(self, day: int) -> Outcome | None:
        status: OutcomeStatus
        delay = settled_at = None
        late_days = day - self.due_day
        if not self.unpaid:
            if self.write_off_day:
                status, delay = "written_off", MAX_DELAY_DAYS
            elif self.paid_at is None:
                status = "cancelled"
            else:
                status, settled_at = "settled", self.paid_at
                delay = min(max(int(self.paid) - self.due_day, 0), MAX_DELAY_DAYS)
        elif late_days > DEFAULT_AFTER_DAYS:
            status = "unpaid"
            delay = MAX_DELAY_DAYS if late_days >= MAX_DELAY_DAYS else DEFAULT_AFTER_DAYS + 1
        elif self.reversals and self._is_residue(self.unpaid - self.reversed_amount):
            status = "retracted"
        else:
            return None
        return Outcome(self.transaction, status, delay, settled_at, self.reversals, self.revision)

    def _is_residue(self, amount: Decimal) -> bool:
        """What rounding or a currency conversion leaves behind is not a debt."""
        allowed = min(self.transaction.amount * RESIDUE_SHARE, LARGEST_RESIDUE)
        return amount <= max(allowed, SMALLEST_RESIDUE)
