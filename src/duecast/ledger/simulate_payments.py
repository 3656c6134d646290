"""Simulated payments, in which fraud comes from stolen cards and from compromised terminals."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from duecast.core.events import NO_CURRENCY
from duecast.core.units import DAY_US
from duecast.ledger.table import ROW_ORDER, SCHEMA

START = datetime(2025, 1, 1, tzinfo=UTC)
_TERMINALS_PER_USER = 8
_STOLEN_DAYS, _COMPROMISED_DAYS = 6, 15


def simulate_payments(users: int, days: int = 60, seed: int = 0) -> pl.DataFrame:
    """What `read_payments` gives, with about one payment for each user and day, from `START`."""
    rng = np.random.default_rng(seed)
    user = np.arange(users).repeat(rng.poisson(rng.uniform(0.1, 1.9, users) * days))
    count = len(user)
    day = rng.uniform(0, days, count)
    terminal = (user + rng.integers(_TERMINALS_PER_USER, size=count)) % users
    amount = rng.lognormal(3.5, 0.5, users)[user] * rng.lognormal(0, 0.3, count)

    # Most of these spells fall outside the simulated days.
    since_theft = day - rng.uniform(-_STOLEN_DAYS, 600, users)[user]
    since_breach = day - rng.uniform(-_COMPROMISED_DAYS, 1200, users)[terminal]
    stolen = (since_theft > 0) & (since_theft < _STOLEN_DAYS) & (rng.random(count) < 0.5)
    compromised = (since_breach > 0) & (since_breach < _COMPROMISED_DAYS)
    device = np.where(stolen | (rng.random(count) < 0.03), users + user, user)

    drawn = pl.DataFrame(
        {
            "user": user,
            "micros": (day * DAY_US).astype(np.int64),
            "amount": (amount * np.where(stolen, 4, 1)).round(2),
            "is_fraud": stolen | compromised,
            "terminal": terminal,
            "device": device,
        }
    )
    columns = {name: pl.lit(None) for name in SCHEMA} | {
        "user_id": pl.format("sim-user-{}", "user"),
        "transaction_id": pl.format("sim-payment-{}", pl.int_range(count)),
        "created_at": START + pl.duration(microseconds="micros"),
        "amount": pl.col("amount"),
        "currency": pl.lit(NO_CURRENCY),
    }
    return drawn.select(
        *(column.cast(SCHEMA[name]).alias(name) for name, column in columns.items()),
        "is_fraud",
        device=pl.format("device-{}", "device"),
        terminal=pl.format("terminal-{}", "terminal"),
    ).sort(ROW_ORDER)
