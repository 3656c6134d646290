"""The delay model as a `ModelKind`, and what its folder says of it. Imports no torch."""

from datetime import date, datetime
from enum import IntEnum
from zoneinfo import ZoneInfo

from msgspec import Struct

from duecast.core.calendar import Calendar
from duecast.core.events import RepaymentSettled, TransactionCreated
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import delay_row
from duecast.core.tokens import OPEN_WINDOW, SETTLED_WINDOW, Candidate, Context, DelayOutput, Token
from duecast.core.units import DAY_US, ONE_E4
from duecast.models.delay.config import ModelConfig
from duecast.models.delay.inputs import stack_delay_rows
from duecast.models.kind import ModelInfo, ModelKind, Trial
from duecast.models.score.scorecard import Scorecard


class DelayInfo(ModelInfo):
    """config.json."""

    config: ModelConfig
    kind: str = "delay"
    scorecard: Scorecard | None = None  # format 1 has none


class TrainingRecord(Struct):
    """training.json."""

    users: int
    transactions: int
    closed: int  # settled or written off; the rest were still open
    first_day: date
    last_day: date
    until: datetime | None
    zone: str
    seed: int
    device: str
    epochs: int
    validation: dict[str, float]  # empty when the ledger is too small to hold any of it back
    own_weight: float = 1.0  # of the ledger beside the prior, in the delay model
    scorecard_own_weight: float = 0.0


def _trials(_: DelayInfo | None) -> list[Trial]:
    """One user's rows, from their first transaction until their history is full."""
    profile, calendar, rows = CreditProfile(), Calendar(ZoneInfo("UTC")), []
    for number in range(SETTLED_WINDOW + 8):
        name, at_us = str(number), (18_000 + 40 * number) * DAY_US
        amount_e4, due_at_us = (100 + number) * ONE_E4, at_us + 30 * DAY_US
        drawn = TransactionCreated(name, "trial", at_us, amount_e4, "EUR", due_at_us)
        debt = profile.open(drawn, calendar)
        rows.append(delay_row(profile, profile.local_us, debt))
        if number % 10:
            paid_at_us = at_us + (25 + number % 14) * DAY_US
            profile.apply(RepaymentSettled(name, name, "trial", paid_at_us), calendar)
    batches = map(stack_delay_rows, (rows[:1], rows[:8], rows[-1:], rows * 8))
    return [Trial(each, (*each.candidates.shape[:2], len(DelayOutput))) for each in batches]


def _names(columns: type[IntEnum]) -> list[str]:
    return [column.name.lower() for column in columns]


DELAY = ModelKind(
    name="delay",
    info_type=DelayInfo,
    layout={
        "tokens": _names(Token),
        "context": _names(Context),
        "candidates": _names(Candidate),
        "outputs": _names(DelayOutput),
        "settled_window": SETTLED_WINDOW,
        "open_window": OPEN_WINDOW,
    },
    input_names=("TOKENS__0", "LENGTHS__1", "CONTEXT__2", "CANDIDATES__3"),
    output_name="DELAYS__0",
    trials=_trials,
    train_command="duecast train",
    pointer_fact="models",
    required=True,
    half_precision=True,
)
