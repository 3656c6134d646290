"""The shape that every ledger has once it is read or simulated."""

import polars as pl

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
MONEY_COLUMNS = ("amount", "credit_limit")
ROW_ORDER = ("created_at", "user_id", "transaction_id")
PAID_SUFFIX = "/paid"  # a settled row's repayment_id is its transaction_id and this
