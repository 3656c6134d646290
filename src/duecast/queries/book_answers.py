"""What can be asked about the whole book. Its sums of money are exact to 15 digits."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from duecast.core.aging import Status
from duecast.core.warnings import Severity
from duecast.queries.answers import Shape

Feed = Literal["file", "none", "catching_up", "following", "interrupted"]
WorklistOrder = Literal["at_risk", "open_amount", "days_past_due", "score", "user_id"]


class FromFeed(Shape):
    feed: Feed
    """`catching_up` and `interrupted` mean that newer records are missing; `none`, all are."""


class Page(FromFeed):
    total: int
    """On all pages."""


class Band(Shape):
    lowest_score: int
    users: dict[Status, int]


class Distribution(FromFeed):
    as_of: date | None
    """The day of the newest score."""
    bands: list[Band]
    """Each is 50 points wide. The last includes 1000."""


class RaisedWarning(Shape):
    warning_id: str
    user_id: str
    kind: str
    severity: Severity
    message: str
    score: int
    raised_at: datetime
    cleared_at: datetime | None


class Warnings(Page):
    warnings: list[RaisedWarning]


class History(FromFeed):
    scores: list[tuple[date, int]]
    """The last score of each day on which there was one."""


class Bucket(Shape):
    days_past_due: str
    """Of the user's oldest unpaid debt."""
    users: int
    open_amount: Decimal
    at_risk: Decimal


class CurrencyBook(Shape):
    currency: str
    users: int
    open_amount: Decimal
    at_risk: Decimal
    """Each user's balance times their `p_delinquent`."""
    largest_ten_share: float
    buckets: list[Bucket]


class Portfolio(FromFeed):
    currencies: list[CurrencyBook]
    """The one with the most users first."""


class Debtor(Shape):
    user_id: str
    currency: str
    open_amount: Decimal
    at_risk: Decimal
    days_past_due: int
    score: int
    status: Status
    incomplete: bool


class Worklist(Page):
    debtors: list[Debtor]


class ListedUser(Shape):
    user_id: str
    score: int | None
    status: Status


class Users(Page):
    users: list[ListedUser]
