"""What a user owes in one currency, and the most that they have owed."""

from msgspec import Struct


class Exposure(Struct, array_like=True, gc=False):
    """Written-off amounts are included."""

    owed_e4: int = 0
    peak_e4: int = 0
    # As they stood before the last draw's moment: transactions of one moment do not see each other.
    drawn_local_us: int = 0
    owed_before_e4: int = 0
    peak_before_e4: int = 0
    serviced_e4: int = 0  # the highest balance on which a payment was made
    limit_stands: bool = False  # an amendment set one, so a transaction need not state it

    def draw(self, amount_e4: int, whole_e4: int, local_us: int) -> int:
        """Returns the highest balance so far, with the whole loan of which the amount is part."""
        if local_us != self.drawn_local_us:
            self.drawn_local_us = local_us
            self.owed_before_e4, self.peak_before_e4 = self.owed_e4, self.peak_e4
        self.owed_e4 += amount_e4
        if self.owed_e4 > self.peak_e4:
            self.peak_e4 = self.owed_e4
        return max(self.peak_before_e4, self.owed_before_e4 + whole_e4)
