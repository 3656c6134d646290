"""What is known of each transaction: its newest outcome, or that it is still open.

The topic alone would show the quick payers of recent weeks and not the slow ones, who have no
outcome yet. Those come from the accounts in the store.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from duecast.core.account import Account
from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.forecasts import Forecast
from duecast.core.units import DAY_US
from duecast.engine.outputs import Output
from duecast.errors import DuecastError
from duecast.evaluation.debts import KEY
from duecast.state.accounts import account_from
from duecast.state.store import Store

PREDICTED = ("median_delay_days", "p_late_5", "p_late_30")
_DELAY = pl.Struct(dict.fromkeys(PREDICTED, pl.Float64))
_SCHEMA: dict[str, pl.DataType] = {
    **dict.fromkeys((*KEY, "outcome", "model_version", "shadow_version"), pl.String()),
    **dict.fromkeys(("sequence", "created_day", "due_day", "delay_days"), pl.Int64()),
    **dict.fromkeys(("predicted_delay", "shadow_delay"), _DELAY),
}
_ROWS_PER_FRAME = 20_000


class KnownOutcomes(NamedTuple):
    debts: pl.DataFrame  # with `watched` and `delay`, as `evaluation.debts` has them
    user_ids: list[str]  # all who are not erased, in order
    end_day: int  # the first day of which not all is known


def gather(
    store: Store, outcomes: Iterable[Output], calendar: Calendar, clock_day: int
) -> KnownOutcomes:
    """`outcomes` is read after the store, which is never ahead of the topic.

    `clock_day` is where the slowest partition stood before either was read, or 0.
    """
    users, erased, last_day = set[str](), set[str](), 0

    def still_open() -> Iterator[Output]:
        nonlocal last_day
        for user_id, stored in store.scan():
            account = account_from(store, user_id, stored, calendar)
            if account.record.erased_at_us:
                erased.add(user_id)
            elif account.record.event_count:
                users.add(user_id)
                last_day = max(last_day, calendar.day_at(account.last[0]))
                yield from _open_debts(account)

    def published() -> Iterator[Output]:
        for outcome in outcomes:
            if "undecodable" in outcome:
                raise DuecastError(f"an outcome cannot be read: {outcome['undecodable']}")
            if outcome.get("erased"):
                erased.add(outcome["user_id"])
            elif outcome["outcome"] not in ("fraud", "chargeback"):
                created = calendar.day(outcome["created_at"])
                due = calendar.day(outcome["due_at"] or outcome["created_at"])
                yield outcome | {"created_day": created, "due_day": max(due, created)}

    rows = pl.concat([*_frames(still_open()), *_frames(published())])
    if not users:
        raise DuecastError("the store holds no accounts yet: run a worker first")
    # Silence after the last event is more likely the end of the input than everyone defaulting.
    end_day = min(clock_day or last_day + 1, last_day + 1)
    user_ids = sorted(users - erased)
    outcome, watched = pl.col("outcome"), end_day - pl.col("due_day")
    # Of a debt that is still open, only the account knows the present due day.
    present = pl.col("due_day").filter(outcome == "open").first().over(KEY)
    rows = rows.with_columns(due_day=pl.coalesce(present, "due_day"))
    newest = rows.sort(*KEY, "sequence").unique(KEY, keep="last", maintain_order=True)
    delay = pl.when(outcome.is_in(["settled", "written_off"])).then("delay_days").otherwise(watched)
    debts = newest.filter(pl.col("user_id").is_in(user_ids), outcome != "cancelled")
    debts = debts.with_columns(watched=watched, delay=delay.clip(0, MAX_DELAY_DAYS))
    return KnownOutcomes(debts, user_ids, end_day)


def _open_debts(account: Account) -> Iterator[Output]:
    for transaction_id, debt in account.profile.debts.items():
        forecast = account.record.forecasts.find(transaction_id)
        shadow = forecast.shadow if forecast else None
        yield {
            "user_id": account.user_id,
            "transaction_id": transaction_id,
            "outcome": "open",
            "sequence": -1,  # below any outcome
            "created_day": debt.created_local_us // DAY_US,
            "due_day": account.record.day - debt.days_late(account.record.day),
            "model_version": forecast and forecast.model_version,
            "predicted_delay": forecast and _predicted(forecast),
            "shadow_version": shadow and shadow.model_version,
            "shadow_delay": shadow and _predicted(shadow),
        }


def _predicted(forecast: Forecast) -> dict[str, float]:
    values = forecast.median_days, forecast.p_late_5, forecast.p_late_30
    return dict(zip(PREDICTED, values, strict=True))


def _frames(records: Iterator[Output]) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=_SCHEMA)
    while some := list(islice(records, _ROWS_PER_FRAME)):
        yield pl.DataFrame({name: [row.get(name) for row in some] for name in _SCHEMA}, _SCHEMA)
