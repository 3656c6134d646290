"""A lot: a user's debts with the same day of creation, due day and currency, taken as one."""

import struct
from enum import IntEnum

from msgspec import Struct

REMAINDERS_PER_LOT = 100


class LotColumn(IntEnum):
    """How the scorecard sees an open lot. Amounts are `_e4`."""

    CREATED_DAY = 0
    DUE_DAY = 1
    UNPAID = 2
    WRITTEN_OFF = 3
    LOST = 4


_pack = struct.Struct(f"<{len(LotColumn)}d").pack
LOT_BYTES = 8 * len(LotColumn)


class Lot(Struct, array_like=True, gc=False):
    created_day: int
    due_day: int
    amount_e4: int = 0
    unpaid_e4: int = 0
    written_off_e4: int = 0
    lost_e4: int = 0  # written off, even if recovered since
    write_off_day: int = 0

    @property
    def is_remainder(self) -> bool:
        """So little is left of it that a fee or a discount is the likely cause."""
        return (self.unpaid_e4 + self.lost_e4) * REMAINDERS_PER_LOT <= self.amount_e4

    def packed(self) -> bytes:
        return _pack(
            self.created_day, self.due_day, self.unpaid_e4, self.written_off_e4, self.lost_e4
        )
