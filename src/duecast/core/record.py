"""The two parts of a stored account."""

from msgspec import Struct, field

from duecast.core.aging import Status
from duecast.core.backfill import Backfill
from duecast.core.events import BEFORE_ALL, Order
from duecast.core.forecasts import Forecasts
from duecast.core.gaps import Gap
from duecast.core.hindsight import Corrections
from duecast.core.mentions import ArchivedIds
from duecast.core.packed_list import PackedList
from duecast.core.warnings import WarningState

_NOTHING: frozenset[str] = frozenset()


class AccountRecord(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """What is stored of an account and cannot be worked out again. A new field goes last."""

    recent_events: PackedList = field(default_factory=PackedList)  # in order of arrival
    event_count: int = 0  # each revision counts
    chunk_ids: list[bytes] = []
    day: int = 0  # as of which the account was last scored
    wake_day: int = 0
    forecasts: Forecasts = field(default_factory=Forecasts)
    warnings: WarningState = field(default_factory=WarningState)
    erased_at_us: int | None = None
    fraud_window: bytes = b""  # what the fraud model sees, kept only while one is in use
    fraud_window_count: int = 0  # how many transactions it has seen
    status: Status | None = None  # as last published, where a version after 0.1.0 did
    opened_day: int = 0  # on which its first event was read
    restates: bool = False  # an outcome has depended on more than the debt's own repayments
    unsent_outcomes: dict[str, bytes] | None = None  # see `engine.outbox`
    unsent_warnings: list[bytes] | None = None
    backfill: Backfill | None = None
    gaps: dict[str, Gap] | None = None  # by dead letter
    fraud_window_currency: str = ""
    rescorings: int = 0  # for causes other than an event or a later day

    @property
    def has_unsent(self) -> bool:
        return bool(self.unsent_outcomes or self.unsent_warnings)


class Fold(Struct, array_like=True, gc=False):
    """What the events fold to. Stored only to save work: `History.reindex` makes it again."""

    corrections: Corrections = Corrections()
    unmatched: frozenset[str] = _NOTHING  # debts that are named and have not arrived
    archived_profile: bytes = b""
    archived_until: Order = BEFORE_ALL
    archived_ids: ArchivedIds = ArchivedIds()
    chunk_ends_us: tuple[int, ...] = ()  # the time of each chunk's last event
    checkpoints: tuple[tuple[Order, bytes], ...] = ()  # each after this event, with its digest
    events_since_checkpoint: int = 0
    # After the recent events: the profile, the last of them, and their `RecentIds`.
    snapshot: tuple[bytes, Order, bytes] | None = None
