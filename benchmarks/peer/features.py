"""The peer's account and its 16 features. It shares no code with duecast."""

from math import log1p

import numpy as np

CURVE = (np.arange(8) + 0.5) / 8
CAP_DAYS = 180
DAY_US = 86_400_000_000


def new_account() -> dict:
    return {
        "open": {},  # id: [amount, utilization, due day]
        "early": [],  # repayments that came before their transaction
        "recent": [0.0, 0.0, 0.0],
        "means": [0.0, 0.0, 0.0],
        "worst": 0,
        "paid": 0,
        "paid_day": 0.0,
        "limit": 1.0,
        "terms": 30,
        "sequence": 0,
    }


def apply(account: dict, event: dict) -> float:
    """Returns the event's time in days."""
    account["sequence"] += 1
    name = event["transaction_id"]
    if "created_at" in event:
        now, due = event["created_at"] / DAY_US, event["due_at"] // DAY_US
        amount, account["limit"] = (
            int.from_bytes(event["amount"]) / 1e4,
            int.from_bytes(event["credit_limit"]) / 1e4,
        )
        account["terms"] = due - now // 1
        if name in account["early"]:
            account["early"].remove(name)
        else:
            account["open"][name] = [amount, min(amount / account["limit"], 1.0), due]
        return now
    now = event["settled_at"] / DAY_US
    if debt := account["open"].pop(name, None):
        delay = now // 1 - debt[2]
        log_delay, (short, long, late) = log1p(min(max(delay, 0), CAP_DAYS)), account["means"]
        account["means"] = [
            short + (log_delay - short) * 0.3,
            long + (log_delay - long) * 0.07,
            late + ((delay > 5) - late) * 0.07,
        ]
        account["recent"] = [delay, *account["recent"][:2]]
        account["worst"], account["paid_day"] = max(account["worst"], delay), now
        account["paid"] += 1
    else:
        account["early"].append(name)
    return now


def rows(account: dict, now: float, utilizations: np.ndarray, table: np.ndarray) -> tuple:
    """Fills a row for each utilization. Returns the overdue risk, what is owed, and days late."""
    owed = overdue = oldest = risk = 0.0
    for amount, utilization, due in account["open"].values():
        owed += amount
        if (days := now // 1 - due) > 0:
            overdue, oldest = overdue + 1, max(oldest, days)
            risk += utilization * min(days, CAP_DAYS) / CAP_DAYS
    table[:, 0], table[:, 1] = utilizations, utilizations * account["limit"]
    table[:, 2:] = (
        *(account["terms"], account["paid"], account["worst"], now - account["paid_day"]),
        *(len(account["open"]), owed, overdue, oldest),
        *account["recent"],
        *account["means"],
    )
    return risk, owed, int(oldest)
