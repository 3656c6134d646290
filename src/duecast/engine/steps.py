"""What applying events leaves for the later stages."""

from datetime import datetime

from msgspec import Struct

from duecast.core.account import Account
from duecast.core.aging import Aging
from duecast.core.backfill import Backfill
from duecast.core.debt import Debt
from duecast.core.outcome import Outcome
from duecast.core.tokenizer import DelayRow
from duecast.models.fraud.inputs import FraudRow
from duecast.state.store import Claim


class Step(Struct, gc=False):
    """An account just after one event or clock tick, waiting for the model's answer."""

    account: Account
    claim: Claim
    cause: str
    cause_id: str
    as_of: datetime
    day: int
    sequence: int
    aging: Aging
    outcomes: list[Outcome]
    restates: bool  # its outcomes go by way of the outbox
    unmatched: frozenset[str]
    hold_overdue: bool
    hold_all: bool
    backfill: Backfill | None
    incomplete: bool
    index: int  # among the steps
    row_index: int
    drawn: Debt | None = None
    drawn_row_index: int = 0
    after_backfill: dict[str, Debt | None] | None = None  # from `Account.end_backfill`


class Applied(Struct):
    """From `apply` to `predict`."""

    steps: list[Step] = []
    delay_rows: list[DelayRow] = []
    fraud_rows: dict[int, FraudRow] = {}  # by the index of the transaction's step
    open_debts: int = 0  # over all the steps, each of which holds a copy of its user's lots
