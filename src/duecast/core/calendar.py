"""Calendar days in the lender's zone, numbered from 1970-01-01."""

from datetime import UTC, date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

SECONDS_PER_DAY = 86_400
EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


class Calendar:
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self._is_utc = zone.key == "UTC"

    def moment(self, at: datetime) -> float:
        """The local day number, with the time of day as its fraction."""
        if not self._is_utc:
            at = at.astimezone(self.zone).replace(tzinfo=UTC)
        return at.timestamp() / SECONDS_PER_DAY

    def day(self, at: datetime) -> int:
        return int(self.moment(at))

    def start(self, day: int) -> datetime:
        return _start(day, self.zone)


@lru_cache  # the daily clock asks once for each overdue user
def _start(day: int, zone: ZoneInfo) -> datetime:
    return datetime.combine(date_of(day), time(), zone).astimezone(UTC)


def day_number(day: date) -> int:
    return day.toordinal() - EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + EPOCH_ORDINAL)
