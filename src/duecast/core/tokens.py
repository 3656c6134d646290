"""What the model sees: the layout of its inputs and outputs, and a user's settled history.

Rows are packed float32, so a batch becomes tensors with no Python loop over tokens. Times are
local day numbers. Amounts are in the account's first currency, and 0 in any other.
"""

import struct

from msgspec import Struct

SETTLED_WINDOW = 48
OPEN_WINDOW = 16

# Settled tokens come first, oldest settlement first, then open ones by due date.
# `delay` is negative for early payment. While a debt is open, `settled` and `delay` are 0.
TOKEN_COLUMNS = ("utilization", "amount", "created", "due_day", "settled", "delay")
CONTEXT_COLUMNS = ("now", "settled_count")
# `due_day` is 0 for a hypothetical transaction, whose date is not known.
CANDIDATE_COLUMNS = ("utilization", "amount", "terms", "due_day")
OUTPUT_COLUMNS = ("mean_days", "mean_log", "median_days", "p_late_5", "p_late_30")

pack_token = struct.Struct(f"<{len(TOKEN_COLUMNS)}f").pack
_pack_settlement = struct.Struct("<2f").pack
TOKEN_BYTES = 4 * len(TOKEN_COLUMNS)
WINDOW_BYTES = SETTLED_WINDOW * TOKEN_BYTES


class History(Struct, array_like=True, gc=False):
    """The newest settled tokens, and how many there have been."""

    window: bytes = b""
    count: int = 0

    def add(self, open_token: bytes, settled: float, delay: int, place: int, tied: int) -> None:
        """It takes `place` among the last `tied` tokens, which stay until their order is final."""
        window = self.window[-max(SETTLED_WINDOW - 1, tied) * TOKEN_BYTES :]
        at = len(window) - (tied - place) * TOKEN_BYTES
        token = open_token[:-8] + _pack_settlement(settled, delay)
        self.window = b"".join((window[:at], token, window[at:]))
        self.count += 1
