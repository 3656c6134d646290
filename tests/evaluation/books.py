"""Small ledgers, and a backtest that trains for one epoch."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import polars as pl

from duecast.config import Settings
from duecast.core.calendar import day_number
from duecast.evaluation.backtest import Plan
from duecast.evaluation.debts import debts_of, with_outcomes
from duecast.ledger.table import SCHEMA
from duecast.models.delay.variants import VARIANTS
from tests.support.events import UTC_CALENDAR

START = datetime(2024, 1, 1, tzinfo=UTC)
DAY_ZERO = day_number(START.date())
CUTOFF = date(2025, 1, 1)  # three quarters of the way through a simulated book


def quick(name):
    return replace(VARIANTS[name], max_epochs=1)


def plan(cutoff_day=day_number(CUTOFF), ablations=()):  # noqa: B008
    return Plan(cutoff_day, Settings(), quick("default"), {name: quick(name) for name in ablations})


def ledger_of(*rows):
    """Each row is a user, then the days of creation, due date and settlement."""

    def at(day):
        return None if day is None else START + timedelta(day)

    table = [
        (user, f"t{number}", *map(at, days), 100, None, "USD")
        for number, (user, *days) in enumerate(rows)
    ]
    return pl.DataFrame(table, SCHEMA, orient="row")


def outcomes_of(*rows):
    return with_outcomes(debts_of(ledger_of(*rows), UTC_CALENDAR))
