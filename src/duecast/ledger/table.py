"""The shape that every ledger has once it is read or simulated."""

from datetime import datetime

import polars as pl

from duecast.core.units import ONE_E4

TIME = pl.Datetime("us", "UTC")
MONEY = pl.Decimal(38, 4)
SCHEMA = pl.Schema(
    {
        "user_id": pl.String(),
        "transaction_id": pl.String(),
        "created_at": TIME,
        "due_at": TIME,
        "settled_at": TIME,
        "amount": MONEY,
        "credit_limit": MONEY,
        "currency": pl.String(),
    }
)
TIME_COLUMNS = ("created_at", "due_at", "settled_at")
ROW_ORDER = ("created_at", "user_id", "transaction_id")
# What only a debt's own row tells of has the debt's id, and one of these.
PAID_SUFFIX, CREDITED_SUFFIX, LOST_SUFFIX, DISPUTE_SUFFIX = "/paid", "/cred", "/lost", "/disp"
DERIVED_PREFIX = "row-"  # of an id that the file did not give

# Where files hold more than debts and their dates of repayment, the table has these too. A row
# with a `kind` is a repayment or an amendment: `settled_at` is its time, and `transaction_id`
# the debt that it names.
ALLOCATIONS = pl.List(pl.Struct({"transaction_id": pl.String, "amount_e4": pl.UInt64}))
EVENT_SCHEMA = pl.Schema(
    {
        **SCHEMA,
        "kind": pl.String(),
        "event_id": pl.String(),
        "reverses": pl.String(),
        "allocations": ALLOCATIONS,
        "undated": pl.Boolean(),
        "loan_amount": MONEY,
        "revision": pl.Int64(),
        "void": pl.Boolean(),
        "recorded_at": TIME,
    }
)
MOST_UNDATED_SHARE = 0.2  # of payments. With more, the outcomes that are known are mostly bad ones


def is_plain(ledger: pl.DataFrame) -> bool:
    """One row a debt, which says all that happened to it."""
    return "event_id" not in ledger


def with_event_columns(rows: pl.DataFrame) -> pl.DataFrame:
    absent = {name: pl.lit(None, kind) for name, kind in EVENT_SCHEMA.items() if name not in rows}
    return (
        rows.with_columns(**absent)
        .select(*EVENT_SCHEMA)
        .with_columns(pl.col("undated", "void").fill_null(False), pl.col("revision").fill_null(0))
    )


def span_of(ledger: pl.DataFrame) -> tuple[datetime, datetime]:
    """The first transaction's time, and the last at which anything happened or became known."""
    times = ["created_at", "settled_at", *([] if is_plain(ledger) else ["recorded_at"])]
    first, last = ledger.select(
        first=pl.min("created_at"), last=pl.max_horizontal(times).max()
    ).row(0)
    return first, last


def days_before_last(ledger: pl.DataFrame) -> int:
    """The silence before a last row or two that are far later than the rest, or else 0."""
    days = pl.concat([ledger["created_at"], ledger["settled_at"]]).dt.epoch("d").drop_nulls()
    gaps = days.top_k(5000).sort().diff().drop_nulls()
    if len(gaps) < 50:
        return 0
    last, usual = gaps.tail(2).arg_max() or 0, gaps.head(-2)
    gap: int = gaps.tail(2)[last]
    return gap if gap > 60 and (3 * usual < gap).all() else 0


def from_e4(column: str) -> pl.Expr:
    return (pl.col(column).cast(MONEY) / ONE_E4).cast(MONEY)
