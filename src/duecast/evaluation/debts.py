"""A ledger in local day numbers, and which of its outcomes were known on a given day.

Whether a transaction is judged depends on its due date, never on whether it has been paid.
Otherwise those paid early would be counted and those still unpaid would not.
"""

from math import inf

import polars as pl

from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.units import DAY_US
from duecast.errors import DuecastError
from duecast.ledger.settlements import settlements_of
from duecast.ledger.table import MOST_UNDATED_SHARE, is_plain, span_of

KEY = ("user_id", "transaction_id")


def debts_of(ledger: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """One row a transaction, oldest first. `settled` is infinite while it is unpaid."""

    def moment(name: str) -> pl.Expr:
        local = pl.col(name).dt.convert_time_zone(calendar.zone.key).dt.replace_time_zone(None)
        days, rest = (local.dt.epoch("us") // DAY_US, local.dt.epoch("us") % DAY_US)
        return days + rest / DAY_US

    created, paid = moment("created_at"), moment("settled_at").fill_null(inf)
    due_day = pl.max_horizontal(moment("due_at"), created).floor()
    known, signed_delay = paid, paid.floor() - due_day
    if not is_plain(ledger):
        end = calendar.start(calendar.day(span_of(ledger)[1]) + 1)
        is_settled, is_open = pl.col("settled_at").is_not_null(), pl.col("open_amount") > 0
        # One that was credited, or paid on no known day, has no delay.
        ledger = settlements_of(ledger, end, calendar).debts.filter(
            is_settled | is_open | (pl.col("written_off") > 0)
        )
        due_day = pl.when(is_open).then("due_day").otherwise(due_day)
        known = pl.when(is_settled).then(moment("changed_at")).otherwise(inf)
        signed_delay = pl.when(is_settled).then("days_late").otherwise(inf)
    return ledger.select(
        *KEY,
        "currency",
        pl.col("amount", "credit_limit").cast(pl.Float64),
        created=created,
        due_day=due_day,
        settled=pl.max_horizontal(known, created),  # a prepayment shows once its debt exists
        signed_delay=signed_delay,
    ).sort("created", *KEY)


def require_payment_dates(ledger: pl.DataFrame) -> None:
    if is_plain(ledger):
        return
    is_payment = (
        pl.col("kind").fill_null("payment").eq("payment") & pl.col("settled_at").is_not_null()
    )
    share = ledger.select(pl.col("undated").filter(is_payment).mean()).item() or 0
    if share > MOST_UNDATED_SHARE:
        raise DuecastError(
            f"{share:.0%} of payments have no date, so the ledger shows little but its unpaid "
            "debts: give the dates with --payments"
        )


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
