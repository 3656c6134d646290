"""What a user's next transaction is likely to look like."""

from msgspec import Struct

RATE = 0.15
KNOWN_AFTER_TRANSACTIONS = 5


class UsualDraw(Struct, array_like=True, gc=False):
    transactions: int = 0
    utilization: float = 0.0
    terms: int = 0
    scale: float = 0.0  # the amount that would be a utilization of 1
    # Transactions of one moment count as a group, so that their order does not matter.
    local_us: int = 0
    transactions_before: int = 0
    utilization_before: float = 0.0
    group_total: float = 0.0
    group_scale: float = 0.0

    def add(self, local_us: int, utilization: float, terms: int, scale: float) -> float | None:
        """Returns the usual utilization before this moment, once there are enough to tell."""
        if local_us != self.local_us:
            self.local_us, self.terms = local_us, terms
            self.group_total = self.group_scale = 0.0
            self.transactions_before, self.utilization_before = self.transactions, self.utilization
        self.transactions += 1
        self.group_total += utilization
        self.terms = max(self.terms, terms)
        if scale > self.group_scale:
            self.scale = self.group_scale = scale
        before, size = self.utilization_before, self.transactions - self.transactions_before
        rate = max(1 - (1 - RATE) ** size, size / self.transactions)
        self.utilization = before + (self.group_total / size - before) * rate
        return before if self.transactions_before >= KNOWN_AFTER_TRANSACTIONS else None
