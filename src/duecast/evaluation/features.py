"""History features for the baselines: for each transaction, what was known strictly before it.

Each is a running total over a user's events, looked up at the moment of creation.
"""

from collections.abc import Sequence
from math import inf

import polars as pl

from duecast.core.debt import MAX_DELAY_DAYS

_NOW, _AMOUNT, _DUE = pl.col("created"), pl.col("amount"), pl.col("due_day")
_SETTLED, _SIGNED, _LOG_DELAY = pl.col("settled"), pl.col("signed_delay"), pl.col("log_delay")
_LIKENESSES = ("terms", "due_weekday", "size", "shifted_size", "utilization_band")
# Steps on the way to a feature. Those that only grow would let the trees learn the date.
_HELPERS = (
    *("size", "shifted_size", "utilization_band", "last_created", "last_settled", "peak"),
    *("earlier_amount", "max_amount", "median_terms", "lapses"),
)


def history_features(debts: pl.DataFrame) -> pl.DataFrame:
    """One row of numbers for each row of `debts`, which must be in order of creation."""
    return _features(debts.with_columns(is_debt=True))


def history_on(debts: pl.DataFrame, asked: pl.DataFrame) -> pl.DataFrame:
    """For each `user_id` and `day` in order, as if the last debt were drawn again at its end."""
    moments = asked.select("user_id", at=pl.col("day") + (1 - 1e-6))
    again = moments.join_asof(
        debts, left_on="at", right_on="created", by="user_id", check_sortedness=False
    ).with_columns(
        created="at",
        due_day=_DUE - _NOW.floor() + pl.col("at").floor(),
        settled=-inf,
        is_debt=False,
    )
    both = pl.concat([debts.with_columns(is_debt=True), again.drop("at")])
    both = both.sort("created", maintain_order=True)
    return _features(both).filter(~both["is_debt"])


def _features(debts: pl.DataFrame) -> pl.DataFrame:
    rows = debts.with_columns(
        user_id=pl.col("user_id").rank("dense"),
        log_delay=_SIGNED.clip(0, MAX_DELAY_DAYS).log1p(),
        terms=_DUE - _NOW.floor(),
        due_weekday=(_DUE + 3) % 7,
        due_day_of_month=_DUE.cast(pl.Int32).cast(pl.Date).dt.day(),
        # Two overlapping grids, so that every amount is near the middle of one of its cells.
        size=(_AMOUNT.log() / 0.7).floor(),
        shifted_size=(_AMOUNT.log() / 0.7 + 0.5).floor(),
    )
    rows = _overdue(_repayments(_balances(rows)))
    rows = rows.with_columns(
        days_since_created=_NOW - pl.col("last_created"),
        days_since_settled=_NOW - pl.col("last_settled"),
        amount_over_mean=_AMOUNT * pl.col("earlier") / pl.col("earlier_amount"),
        amount_over_max=_AMOUNT / pl.col("max_amount"),
        terms_minus_median=pl.col("terms") - pl.col("median_terms"),
    )
    return rows.drop(*(set(debts.columns) - {"amount"}), "log_delay", *_HELPERS).cast(pl.Float32)


def _balances(rows: pl.DataFrame) -> pl.DataFrame:
    drawn = {
        "earlier": _AMOUNT.cum_count(),
        "earlier_amount": _AMOUNT.cum_sum(),
        "max_amount": _AMOUNT.cum_max(),
        "median_terms": pl.col("terms").rolling_median(100, min_samples=1),
        "last_created": _NOW,
    }
    rows = _before(rows, rows, "created", drawn)
    paid = {"repaid": _AMOUNT.cum_count(), "repaid_amount": _AMOUNT.cum_sum()}
    rows = _before(rows, rows, "settled", paid)
    rows = rows.with_columns(
        unpaid=_gap("earlier", "repaid"), unpaid_amount=_gap("earlier_amount", "repaid_amount")
    )
    owed = pl.col("unpaid_amount")
    rows = rows.with_columns(balance=owed + _AMOUNT.cum_sum().over("user_id", "created"))
    rows = _before(rows, rows, "created", {"peak": pl.col("balance").cum_max()}).drop("balance")
    scale = pl.col("credit_limit").fill_null(pl.max_horizontal("peak", owed + _AMOUNT))
    utilization = (_AMOUNT / scale).clip(0, 1)
    return rows.with_columns(utilization=utilization, utilization_band=(utilization * 4).floor())


def _repayments(rows: pl.DataFrame) -> pl.DataFrame:
    signed = _SIGNED.clip(upper_bound=MAX_DELAY_DAYS)
    record = {
        "last_settled": _SETTLED,
        "max_delay": _LOG_DELAY.cum_max(),
        "mean_signed": signed.rolling_mean(20, min_samples=1),
        "spread": _LOG_DELAY.rolling_std(20, min_samples=1, ddof=0).round(4),
        "recent_days": signed.clip(0).ewm_mean(half_life=10),
        "late_30_share": (_SIGNED > 30).cast(pl.Float64).ewm_mean(half_life=10),
        **{f"signed_{back + 1}": signed.shift(back) for back in range(3)},
    }
    for half_life in (2, 10, 100):
        record[f"log_delay_{half_life}"] = _LOG_DELAY.ewm_mean(half_life=half_life)
        late = (_SIGNED > 5).cast(pl.Float64)
        record[f"late_share_{half_life}"] = late.ewm_mean(half_life=half_life)
    rows = _before(rows, rows, "settled", record)
    for likeness in _LIKENESSES:
        alike = {f"alike_{likeness}": _LOG_DELAY.ewm_mean(half_life=5)}
        rows = _before(rows, rows, "settled", alike, by=("user_id", likeness))
    return rows


def _overdue(rows: pl.DataFrame) -> pl.DataFrame:
    # An instant early, since a debt is overdue from the very start of the day after it is due.
    late = rows.filter(_SETTLED >= _DUE + 1).with_columns(lapsed=_DUE + 1 - 1e-9)
    for time, name in (("lapsed", "lapses"), ("settled", "cures")):
        totals = {name: _AMOUNT.cum_count(), f"{name}_amount": _AMOUNT.cum_sum()}
        rows = _before(rows, late, time, totals)
    # In order of due date, the first debt that was still unpaid is the oldest overdue one.
    by_due = late.sort("due_day", maintain_order=True).select(
        "user_id", oldest_due="due_day", until=_SETTLED.cum_max().over("user_id")
    )
    rows = rows.join_asof(
        by_due, left_on="created", right_on="until", by="user_id", strategy="forward",
        check_sortedness=False,
    )  # fmt: skip
    days = _NOW.floor() - pl.col("oldest_due")
    return rows.with_columns(
        overdue=_gap("lapses", "cures"),
        overdue_amount=_gap("lapses_amount", "cures_amount"),
        overdue_days=days.fill_null(0).clip(0),
    ).drop("until", "oldest_due", "lapses_amount", "cures", "cures_amount", "repaid_amount")


def _gap(more: str, less: str) -> pl.Expr:
    return (pl.col(more).fill_null(0) - pl.col(less).fill_null(0)).cast(pl.Float64).round(4)


def _before(
    rows: pl.DataFrame,
    events: pl.DataFrame,
    time: str,
    running: dict[str, pl.Expr],
    by: Sequence[str] = ("user_id",),
) -> pl.DataFrame:
    """Add each `running` figure as it stood after the last of `events` before the row."""
    totals = (
        events.lazy()
        .filter("is_debt", pl.col(time).is_finite())
        .sort(time, maintain_order=True)
        .select(*by, at=time, **{name: each.over(by) for name, each in running.items()})
        .collect()
    )
    return rows.join_asof(
        totals, left_on="created", right_on="at", by=by, allow_exact_matches=False,
        check_sortedness=False,
    ).drop("at")  # fmt: skip
