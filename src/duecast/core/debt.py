"""One transaction, and what has been done about it."""

from msgspec import Struct

from duecast.core.dispute import Dispute
from duecast.core.events import RepaymentSettled, TransactionCreated
from duecast.core.outcome import Outcome, OutcomeStatus
from duecast.core.units import DAY_US, ONE_E4

MAX_DELAY_DAYS = 180
DEFAULT_AFTER_DAYS = 90
WRITE_OFF_MEMORY_DAYS = 365
SMALLEST_RESIDUE_E4, LARGEST_RESIDUE_E4, RESIDUES_PER_AMOUNT = 100, ONE_E4, 1000


class Debt(Struct, array_like=True, gc=False):
    transaction: TransactionCreated
    created_local_us: int
    due_day: int  # after any extension
    scale: float  # the amount that would be a utilization of 1
    usual_utilization: float | None  # the user's before this one, once there is a usual one
    token: bytes  # how the model sees it while it is owed
    unpaid_e4: int
    repayments: int = 0
    paid_e4: int = 0
    paid_at_us: int | None = None  # of the last payment, unless that has no date
    paid_local_us: int = 0
    worst_days: int | None = None  # how late any payment or extension came; negative if early
    written_off_e4: int = 0
    write_off_day: int = 0
    dispute: Dispute | None = None

    @property
    def utilization(self) -> float:
        return self.share(self.transaction.loan_amount_e4 or self.transaction.amount_e4)

    @property
    def credited_e4(self) -> int:
        """With any residue that was let go."""
        return self.transaction.amount_e4 - self.paid_e4 - self.unpaid_e4 - self.written_off_e4

    @property
    def disputed_e4(self) -> int:
        return self.dispute.amount_e4 if self.dispute else 0

    def share(self, amount_e4: int) -> float:
        share = amount_e4 / ONE_E4 / self.scale
        return share if share < 1 else 1.0

    def days_late(self, day: int) -> int:
        """Of the latest part that is unpaid. Negative before the due day."""
        if self.dispute and self.dispute.amount_e4 == self.unpaid_e4:
            day -= self.dispute.excused_days(self.due_day, day)
        return day - self.due_day

    def note_lateness(self, day: int) -> None:
        days = self.days_late(day) if self.dispute else day - self.due_day
        if self.worst_days is None or days > self.worst_days:
            self.worst_days = days

    def reduce(self, repayment: RepaymentSettled, amount_e4: int | None, local_us: int) -> int:
        """Apply this much of a payment, credit note or write-off. Returns what is left over."""
        amount_e4, kind = amount_e4 or self.unpaid_e4 + self.written_off_e4, repayment.kind
        used_e4 = cut_e4 = amount_e4 if amount_e4 < self.unpaid_e4 else self.unpaid_e4
        self.repayments += 1
        if cut_e4 and kind == "payment":
            self.note_lateness(local_us // DAY_US)
            self.paid_at_us = None if repayment.undated else repayment.at_us
            self.paid_local_us = local_us
        self.unpaid_e4 -= cut_e4
        if kind == "write_off":
            amount_e4 = cut_e4
            if cut_e4:
                self.written_off_e4 += cut_e4
                self.write_off_day = local_us // DAY_US
        else:
            if self.written_off_e4:
                used_e4 = min(amount_e4, cut_e4 + self.written_off_e4)
                self.written_off_e4 -= used_e4 - cut_e4
            if self.unpaid_e4 and self._is_residue(self.unpaid_e4):
                self.unpaid_e4 = 0
            if kind == "payment":
                self.paid_e4 += used_e4
        if self.dispute:  # what is disputed is cleared last, or a credit note could beat a payment
            self.dispute.amount_e4 = min(self.dispute.amount_e4, self.unpaid_e4)
        return amount_e4 - used_e4

    def outcome(self, day: int) -> Outcome | None:
        status: OutcomeStatus
        delay = paid_at_us = None
        if self.unpaid_e4:
            days = self.days_late(day) if self.dispute else day - self.due_day
            if self.worst_days and self.worst_days > days:
                days = self.worst_days
            if days <= DEFAULT_AFTER_DAYS:
                return None
            status = "unpaid"
            delay = MAX_DELAY_DAYS if days >= MAX_DELAY_DAYS else DEFAULT_AFTER_DAYS + 1
        elif self.write_off_day:
            status, delay = "written_off", MAX_DELAY_DAYS
        elif self.paid_at_us is None:
            status = "cancelled"
        else:
            status, paid_at_us = "settled", self.paid_at_us
            delay = min(max(self.worst_days or 0, 0), MAX_DELAY_DAYS)
        return Outcome(self.transaction, status, delay, paid_at_us, self.repayments)

    def _is_residue(self, amount_e4: int) -> bool:
        """What rounding or a currency conversion leaves behind is not a debt."""
        allowed_e4 = min(self.transaction.amount_e4 // RESIDUES_PER_AMOUNT, LARGEST_RESIDUE_E4)
        return amount_e4 <= max(allowed_e4, SMALLEST_RESIDUE_E4)
