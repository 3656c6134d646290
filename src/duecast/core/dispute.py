"""A dispute stops the clock of the disputed part of a debt, for up to 90 days in all."""

from msgspec import Struct

MOST_DISPUTED_DAYS = 90


class Dispute(Struct, array_like=True, gc=False):
    amount_e4: int = 0
    from_day: int = 0
    until_day: int = 0
    days_left: int = MOST_DISPUTED_DAYS  # as it began
    earlier_days: int = 0  # that earlier disputes of the debt excused

    def excused_days(self, due_day: int, day: int) -> int:
        """Of the days from the due day to `day`."""
        stopped = min(day, self.until_day) - max(self.from_day, due_day)
        return self.earlier_days + max(stopped, 0)

    def begin(self, amount_e4: int, due_day: int, day: int) -> None:
        """While one is running, only the amount changes."""
        self.amount_e4 = amount_e4
        if day >= self.until_day:
            self.earlier_days = self.excused_days(due_day, day)
            self.days_left -= self.until_day - self.from_day
            self.from_day, self.until_day = day, day + self.days_left

    def end(self, day: int) -> None:
        self.until_day = max(min(self.until_day, day), self.from_day)
