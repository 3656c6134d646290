"""A profile at one moment becomes a row of the delay model's batch, in training as in serving."""

import struct
from enum import IntEnum

from duecast.core.debt import Debt
from duecast.core.profile import CreditProfile
from duecast.core.tokens import OPEN_WINDOW, TOKEN_BYTES, WINDOW_BYTES
from duecast.core.units import DAY_US, fractional_day


class Fact(IntEnum):
    """What a row says besides tokens, `Context` first. The drawn transaction's token follows."""

    NOW = 0
    SETTLED_COUNT = 1
    SCALE = 2
    USUAL_UTILIZATION = 3
    TERMS = 4


DelayRow = tuple[bytes, bytes]  # the history's tokens, and the facts

_pack_facts = struct.Struct(f"<{len(Fact)}f").pack
_NOTHING_DRAWN = bytes(TOKEN_BYTES)


def delay_row(profile: CreditProfile, now_local_us: int, drawn: Debt | None = None) -> DelayRow:
    """What was known before now. A transaction sees neither itself nor others of its moment."""
    if profile.disputed:
        profile = profile.with_disputes_excused(now_local_us // DAY_US)
    history, usual = profile.history, profile.usual_draw
    tokens = [history.window[-WINDOW_BYTES:]]
    for _, created_local_us, token, _ in profile.by_due_day:
        if created_local_us < now_local_us:
            tokens.append(token)
            if len(tokens) > OPEN_WINDOW:
                break
    now = fractional_day(now_local_us)
    facts = _pack_facts(now, history.count, usual.scale, usual.utilization, usual.terms)
    return b"".join(tokens), facts + (drawn.token if drawn else _NOTHING_DRAWN)
