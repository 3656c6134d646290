"""How a transaction turned out."""

from typing import Literal

from msgspec import Struct, structs

from duecast.core.events import TransactionCreated

OutcomeStatus = Literal["settled", "written_off", "cancelled", "unpaid", "retracted"]


class Outcome(Struct, gc=False):
    transaction: TransactionCreated
    status: OutcomeStatus
    delay_days: int | None = None  # for `unpaid`, at least this many
    settled_at_us: int | None = None
    repayments: int = 0

    @property
    def closed(self) -> bool:
        return self.status not in ("unpaid", "retracted")

    @property
    def sequence(self) -> int:
        """Grows with this debt's own repayments and age, however they interleave with others."""
        return self.repayments * 1000 + (self.status == "unpaid") * (self.delay_days or 0)

    def is_news(self, before: Outcome | None) -> bool:
        """`unpaid` is restated at each repayment, to outrank what a lagging clock said of it."""
        if before is None or self.status == "unpaid":
            return self != before
        return self != structs.replace(before, repayments=self.repayments)
