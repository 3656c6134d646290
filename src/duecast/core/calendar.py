"""Calendar days in the lender's zone, numbered from 1970-01-01."""

from datetime import UTC, date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

from duecast.core.units import DAY_US, MICROSECOND, micros_of, time_of

EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


class Calendar:
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self._is_utc = zone.key == "UTC"

    def local_us(self, at_us: int) -> int:
        if self._is_utc:
            return at_us
        offset = time_of(at_us).astimezone(self.zone).utcoffset()
        return at_us + offset // MICROSECOND if offset else at_us

    def day_at(self, at_us: int) -> int:
        return (at_us if self._is_utc else self.local_us(at_us)) // DAY_US

    def day(self, at: datetime) -> int:
        return self.day_at(micros_of(at))

    def start(self, day: int) -> datetime:
        return _start(day, self.zone)


@lru_cache  # the daily clock asks once for each overdue user
def _start(day: int, zone: ZoneInfo) -> datetime:
    return datetime.combine(date_of(day), time(), zone).astimezone(UTC)


def day_number(day: date) -> int:
    return day.toordinal() - EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + EPOCH_ORDINAL)
