"""What a person can say about a ledger file that the file does not say itself."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from duecast.errors import DuecastError
from duecast.ledger.vocabulary import RepeatedIds

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
STATUS_ANSWERS = ("open", "paid", "void", "written_off", "disputed")
TYPE_ANSWERS = ("invoice", "payment", "credit_note", "write_off", "reversal", "ignore")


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
    payments: Path | None = None
    """A second file, with a row for each payment."""
    payments_columns: Mapping[str, str] = field(default_factory=dict)
    payments_sheet: str | None = None
    statuses: Mapping[str, str] = field(default_factory=dict)
    """For each of the file's own words, one of `STATUS_ANSWERS`."""
    types: Mapping[str, str] = field(default_factory=dict)
    """Likewise, one of `TYPE_ANSWERS`."""
    repeated_ids: RepeatedIds | None = None

    def __post_init__(self) -> None:
        for given, answers in ((self.statuses, STATUS_ANSWERS), (self.types, TYPE_ANSWERS)):
            for word, meaning in given.items():
                if meaning not in answers:
                    raise DuecastError(
                        f"{word!r} cannot mean {meaning!r}: choose from {', '.join(answers)}"
                    )
