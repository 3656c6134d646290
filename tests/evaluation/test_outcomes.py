from math import inf

import polars as pl
import pytest

from duecast.evaluation.accuracy import error_window, late_rates
from duecast.evaluation.warnings import judge_warnings
from tests.evaluation.books import DAY_ZERO, outcomes_of


def rates(debts):
    return {each["days"]: (each["late"], each["judged"]) for each in late_rates(debts)}


def test_the_unpaid_count_once_due_long_enough_and_the_paid_no_sooner():
    debts = outcomes_of(
        ("a", 0, 70, None),  # still unpaid at the end of day 100, so at least 31 days late
        ("b", 0, 70, 70),
        ("c", 0, 71, None),  # may yet be paid on its 30th day
        ("d", 0, 71, 71),  # so this one must wait too
        ("e", 0, 120, 100),
    )
    assert debts["delay"].to_list() == [31, 0, 30, 0, 0]
    assert [rates(debts)[days] for days in (5, 30, 60)] == [(2, 4), (1, 2), (0, 0)]
    assert error_window(debts) == 10


def test_a_ledger_with_nothing_unpaid_is_judged_whole():
    debts = outcomes_of(("a", 0, 10, 300), ("b", 0, 400, 5), ("c", 20, None, 26))
    assert debts["delay"].to_list() == [180, 0, 6]
    assert (rates(debts)[5], rates(debts)[60]) == ((2, 3), (1, 3))


def test_warnings_count_only_if_they_stood_in_time():
    debts = outcomes_of(
        *[(user, 10, 40, 80) for user in ("early", "slow", "stale", "after")],
        ("fine", 10, 40, 40),
        ("recent", 90, 95, None),
    ).with_columns(overdue=(pl.col("user_id") == "early").cast(int))
    rows = [
        ("early", "likely_late", 10, 80),
        ("slow", "past_due_5", 46, 80),
        ("stale", "score_drop", -5, 9),  # raised before the cutoff, cleared before the transaction
        ("after", "past_due_30", 71, 80),
        ("fine", "likely_late", 10, 40),
        ("recent", "likely_late", 90, inf),  # too soon to say
    ]
    warnings = pl.DataFrame(
        rows, {"user_id": str, "condition": str, "raised": float, "cleared": float}, orient="row"
    ).with_columns(pl.col("raised", "cleared") + DAY_ZERO)

    figures = judge_warnings(warnings, debts, DAY_ZERO, 0)

    assert (figures["late"], figures["late_from_clean"]) == (4, 3)
    every, likely = figures["by_kind"]["any"], figures["by_kind"]["likely_late"]
    assert every["warned_by_due_date"].value == 1 / 4
    assert every["warned_by_due_date_from_clean"].value == 0
    assert every["warned_before_day_30"].value == 2 / 4
    assert every["others_warned_by_due_date"].value == 1
    assert every["median_lead_days"] == (61 + 25) / 2
    assert (every["raised"], every["decided"], every["precision"].value) == (5, 4, 2 / 4)
    assert (likely["raised"], likely["decided"], likely["precision"].value) == (3, 2, 1 / 2)
    user_days = 4 * 70 + 30 + 1
    assert every["per_100_users_a_month"] == pytest.approx(500 / (user_days / 30.4375))
