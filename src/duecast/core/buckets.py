"""The usual buckets of an aging report."""

from bisect import bisect_left

LAST_DAYS = (0, 30, 60, 90)
BUCKETS = ("not due", "1 to 30", "31 to 60", "61 to 90", "over 90")


def bucket_of(days_past_due: int) -> int:
    return bisect_left(LAST_DAYS, days_past_due)
