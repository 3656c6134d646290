"""One transaction, what has been done about it, and how it turned out."""

from collections.abc import Container
from typing import Literal

from msgspec import Struct, structs

from duecast.core.events import RepaymentSettled, TransactionCreated
from duecast.core.units import DAY_US, ONE_E4

MAX_DELAY_DAYS = 180
DEFAULT_AFTER_DAYS = 90
WRITE_OFF_MEMORY_DAYS = 365
SMALLEST_RESIDUE_E4, LARGEST_RESIDUE_E4, RESIDUES_PER_AMOUNT = 100, ONE_E4, 1000

OutcomeStatus = Literal["settled", "written_off", "cancelled", "unpaid", "retracted"]


class Outcome(Struct, gc=False):
    transaction: TransactionCreated
    status: OutcomeStatus
    delay_days: int | None  # for `unpaid`, at least this many
    settled_at_us: int | None
    reversals: int  # tells a second retraction from the first
    revision: int

    @property
    def closed(self) -> bool:
        return self.status not in ("unpaid", "retracted")

    @property
    def sequence(self) -> int:
        """Grows with this debt's own events and age, however they interleave with others."""
        return self.revision * 1000 + (self.status == "unpaid") * (self.delay_days or 0)

    def is_news(self, before: Outcome | None) -> bool:
        """`unpaid` is restated at each revision, to outrank what a lagging clock said of it."""
        if before is None or self.status == "unpaid":
            return self != before
        return self != structs.replace(before, revision=self.revision)


class Debt(Struct, array_like=True, gc=False):
    transaction: TransactionCreated
    created_local_us: int
    due_day: int
    scale: float  # the amount that would be a utilization of 1
    usual_utilization: float | None  # the user's before this one, once there is a usual one
    token: bytes  # how the model sees it while it is owed
    unpaid_e4: int
    written_off_e4: int = 0
    write_off_day: int = 0
    paid_at_us: int | None = None  # of the last payment
    paid_local_us: int = 0
    reversed_e4: int = 0
    reversals: int = 0
    revision: int = 0  # how many repayments name it, a reversed one counting twice

    @property
    def utilization(self) -> float:
        return self.share(self.transaction.amount_e4)

    @property
    def paid_days_late(self) -> int:
        """Of the last payment. Negative if it was early."""
        return self.paid_local_us // DAY_US - self.due_day

    def share(self, amount_e4: int) -> float:
        share = amount_e4 / ONE_E4 / self.scale
        return share if share < 1 else 1.0

    def reduce(self, repayment: RepaymentSettled, local_us: int) -> int:
        """Apply a payment, credit note or write-off. Returns how much less is owed."""
        owed_e4 = self.unpaid_e4 + self.written_off_e4
        amount_e4 = repayment.amount_e4 or owed_e4
        cut_e4 = min(amount_e4, self.unpaid_e4)
        self.unpaid_e4 -= cut_e4
        if repayment.kind == "write_off":
            if cut_e4:
                self.written_off_e4 += cut_e4
                self.write_off_day = local_us // DAY_US
            return 0
        if self.written_off_e4:
            self.written_off_e4 -= min(amount_e4 - cut_e4, self.written_off_e4)
        if cut_e4 and repayment.kind == "payment":
            self.paid_at_us, self.paid_local_us = repayment.at_us, local_us
        if self.unpaid_e4 and self._is_residue(self.unpaid_e4):
            self.unpaid_e4 = 0
        return owed_e4 - self.unpaid_e4 - self.written_off_e4

    def count(self, repayment: RepaymentSettled, reversed_ids: Container[str]) -> None:
        if repayment.kind != "reversal":
            self.revision += 2 if repayment.repayment_id in reversed_ids else 1

    def note_reversed(self, repayment: RepaymentSettled) -> None:
        self.reversed_e4 += repayment.amount_e4 or self.transaction.amount_e4
        self.reversals += 1

    def outcome(self, day: int) -> Outcome | None:
        status: OutcomeStatus
        delay = paid_at_us = None
        late_days = day - self.due_day
        if not self.unpaid_e4:
            if self.write_off_day:
                status, delay = "written_off", MAX_DELAY_DAYS
            elif self.paid_at_us is None:
                status = "cancelled"
            else:
                status, paid_at_us = "settled", self.paid_at_us
                delay = min(max(self.paid_days_late, 0), MAX_DELAY_DAYS)
        elif late_days > DEFAULT_AFTER_DAYS:
            status = "unpaid"
            delay = MAX_DELAY_DAYS if late_days >= MAX_DELAY_DAYS else DEFAULT_AFTER_DAYS + 1
        elif self.reversals and self._is_residue(self.unpaid_e4 - self.reversed_e4):
            status = "retracted"
        else:
            return None
        return Outcome(self.transaction, status, delay, paid_at_us, self.reversals, self.revision)

    def _is_residue(self, amount_e4: int) -> bool:
        """What rounding or a currency conversion leaves behind is not a debt."""
        allowed_e4 = min(self.transaction.amount_e4 // RESIDUES_PER_AMOUNT, LARGEST_RESIDUE_E4)
        return amount_e4 <= max(allowed_e4, SMALLEST_RESIDUE_E4)
