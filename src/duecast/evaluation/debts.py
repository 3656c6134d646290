"""A ledger in local day numbers, and which of its outcomes were known on a given day.

Whether a transaction is judged depends on its due date, never on whether it has been paid.
Otherwise those paid early would be counted and those still unpaid would not.
"""

from math import inf

import polars as pl

from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.units import DAY_US

KEY = ("user_id", "transaction_id")


def debts_of(ledger: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """One row a transaction, oldest first. `settled` is infinite while it is unpaid."""

    def moment(name: str) -> pl.Expr:
        local = pl.col(name).dt.convert_time_zone(calendar.zone.key).dt.replace_time_zone(None)
        days, rest = (local.dt.epoch("us") // DAY_US, local.dt.epoch("us") % DAY_US)
        return days + rest / DAY_US

    created, paid = moment("created_at"), moment("settled_at").fill_null(inf)
    due_day = pl.max_horizontal(moment("due_at"), created).floor()
    return ledger.select(
        *KEY,
        pl.col("amount", "credit_limit").cast(pl.Float64),
        created=created,
        due_day=due_day,
        settled=pl.max_horizontal(paid, created),  # a prepayment shows once its debt exists
        signed_delay=paid.floor() - due_day,
    ).sort("created", *KEY)


def end_day_of(debts: pl.DataFrame) -> int:
    """The day after the ledger's last event."""
    settled = pl.col("settled").filter(pl.col("settled").is_finite())
    return int(debts.select(pl.max_horizontal(pl.max("created"), settled.max())).item()) + 1


def as_known_on(debts: pl.DataFrame, day: float) -> pl.DataFrame:
    """Add what was known as `day` began.

    `delay` is the days late so far for an unpaid debt. Whether a debt is over N days late
    is known if `watched` > N.
    """
    paid, watched = pl.col("settled") < day, day - pl.col("due_day")
    delay = pl.when(paid).then("signed_delay").otherwise(watched).clip(0, MAX_DELAY_DAYS)
    return debts.with_columns(paid=paid, watched=watched, delay=delay)


def with_outcomes(debts: pl.DataFrame) -> pl.DataFrame:
    """As known at the ledger's end. If all is repaid, every outcome is known and none waits."""
    return as_known_on(debts, inf if debts["settled"].is_finite().all() else end_day_of(debts))


def judged_at(debts: pl.DataFrame, days: int) -> pl.DataFrame:
    """The debts that have had time to be over `days` late, with `late` for those that were."""
    return debts.filter(pl.col("watched") > days).with_columns(late=pl.col("delay") > days)
