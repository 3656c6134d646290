"""What a person can say about a ledger file that the file does not say itself."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class LedgerOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's header for each named column. An empty header: the file has no such column."""
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    skip_invalid: bool = False
    zone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    """The zone of times that name none."""
    report: Callable[[str], None] = logging.getLogger("duecast.ledger").warning
    """Told of skipped rows, and of whatever else was read in a way that a person should know."""
