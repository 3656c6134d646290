"""The columns of the delay model's inputs and outputs, and a user's settled history in them.

Rows are packed float32, so a batch becomes tensors with no Python loop over tokens. Times are
local day numbers. Amounts are in the account's first currency, and 0 in any other.
"""

import struct
from enum import IntEnum

from msgspec import Struct

SETTLED_WINDOW = 48
OPEN_WINDOW = 16


class Token(IntEnum):
    """Settled tokens come first, oldest settlement first, then open ones by due date."""

    UTILIZATION = 0
    AMOUNT = 1
    CREATED = 2
    DUE_DAY = 3
    SETTLED = 4  # 0 while the debt is open
    DELAY = 5  # negative for early payment, and 0 while the debt is open


class Context(IntEnum):
    NOW = 0
    SETTLED_COUNT = 1


class Candidate(IntEnum):
    UTILIZATION = 0
    AMOUNT = 1
    TERMS = 2
    DUE_DAY = 3  # 0 for a hypothetical transaction, whose date is not known


class DelayOutput(IntEnum):
    """What the model says of each candidate."""

    MEAN_DAYS = 0
    MEAN_LOG = 1
    MEDIAN_DAYS = 2
    P_LATE_5 = 3
    P_LATE_30 = 4


pack_token = struct.Struct(f"<{len(Token)}f").pack
_pack_settlement = struct.Struct("<2f").pack
TOKEN_BYTES = 4 * len(Token)
_OPEN_BYTES = 4 * Token.SETTLED
WINDOW_BYTES = SETTLED_WINDOW * TOKEN_BYTES


def due_on(open_token: bytes, due_day: int) -> bytes:
    return open_token[: 4 * Token.DUE_DAY] + struct.pack("<f", due_day) + open_token[_OPEN_BYTES:]


class SettledHistory(Struct, array_like=True, gc=False):
    """The newest settled tokens, and how many there have been."""

    window: bytes = b""
    count: int = 0

    def add(self, open_token: bytes, settled: float, delay: int, place: int, tied: int) -> None:
        """It takes `place` among the last `tied` tokens, which stay until their order is final."""
        window = self.window[-max(SETTLED_WINDOW - 1, tied) * TOKEN_BYTES :]
        at = len(window) - (tied - place) * TOKEN_BYTES
        token = open_token[:_OPEN_BYTES] + _pack_settlement(settled, delay)
        self.window = b"".join((window[:at], token, window[at:]))
        self.count += 1
