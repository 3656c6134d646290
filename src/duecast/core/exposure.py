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
    repaid_peak_e4: int = 0  # the highest balance that payments went on to cover
    proving_e4: int = 0  # a higher one that they are covering now
    left_to_prove_e4: int = 0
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

    def note_payment(self, amount_e4: int) -> None:
        """Call it before the balance falls."""
        if not 0 < self.left_to_prove_e4 <= self.owed_e4:  # it is proved, or was credited
            if self.owed_e4 <= self.repaid_peak_e4:
                return
            self.proving_e4 = self.left_to_prove_e4 = self.owed_e4
        self.left_to_prove_e4 -= amount_e4
        if self.left_to_prove_e4 <= 0:
            self.repaid_peak_e4 = self.proving_e4
