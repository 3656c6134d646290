"""What the model sees: the layout of its inputs and outputs, and a user's settled history.

Rows are packed float32, so a batch becomes tensors with no Python loop over tokens. Times are
local day numbers. Amounts are in the account's first currency, and 0 in any other.
"""

import struct
from math import log1p

from msgspec import Struct

from duecast.core.debt import MAX_DELAY_DAYS

SETTLED_WINDOW = 48
OPEN_WINDOW = 16

# Settled tokens come first, oldest settlement first, then open ones by due date.
# `delay` is negative for early payment. While a debt is open, `settled` and `delay` are 0.
TOKEN_COLUMNS = ("utilization", "amount", "created", "due_day", "settled", "delay")
SUMMARY_COLUMNS = (
    "log_delay_short",
    "log_delay_medium",
    "log_delay_long",
    "late_share_medium",
    "late_share_long",
    "max_delay",
)
CONTEXT_COLUMNS = (
    "now",
    "settled_count",
    "open_count",
    "open_amount",
    "overdue_count",
    "overdue_amount",
    *SUMMARY_COLUMNS,
)
# `due_day` is 0 for a hypothetical transaction, whose date is not known.
CANDIDATE_COLUMNS = ("utilization", "amount", "terms", "due_day")
OUTPUT_COLUMNS = ("mean_days", "mean_log", "median_days", "p_late_5", "p_late_30")

pack_token = struct.Struct(f"<{len(TOKEN_COLUMNS)}f").pack
TOKEN_BYTES = 4 * len(TOKEN_COLUMNS)
SHORT_RATE, MEDIUM_RATE, LONG_RATE = (1 - 0.5 ** (1 / half_life) for half_life in (2, 10, 100))


class History(Struct, array_like=True, gc=False):
    """The newest settled tokens, and running summaries that reach further back."""

    window: bytes = b""
    count: int = 0
    summary: tuple[float, ...] = (0.0,) * len(SUMMARY_COLUMNS)

    def add(self, open_token: bytes, settled: float, delay: int) -> None:
        token = open_token[:-8] + struct.pack("<2f", settled, delay)
        self.window = self.window[-(SETTLED_WINDOW - 1) * TOKEN_BYTES :] + token
        self.count += 1
        short, medium, long, late_medium, late_long, worst = self.summary
        days = min(max(delay, 0), MAX_DELAY_DAYS)
        log_days, late, plain_mean_rate = log1p(days), days > 5, 1 / self.count
        medium_rate, long_rate = max(MEDIUM_RATE, plain_mean_rate), max(LONG_RATE, plain_mean_rate)
        self.summary = (
            short + (log_days - short) * max(SHORT_RATE, plain_mean_rate),
            medium + (log_days - medium) * medium_rate,
            long + (log_days - long) * long_rate,
            late_medium + (late - late_medium) * medium_rate,
            late_long + (late - late_long) * long_rate,
            max(worst, days),
        )
