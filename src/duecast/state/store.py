"""What a store of accounts promises. Any method may raise `UnavailableError`."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from msgspec import Struct, field


class Pace(Struct, array_like=True):
    """How a partition's events have moved through time."""

    latest_day: int = 0
    longest_gap_days: int = 0
    events: int = 0


class Progress(Struct, array_like=True):
    """How much of a partition's input the stored accounts hold."""

    offsets: dict[str, int] = {}  # by topic
    pace: Pace = field(default_factory=Pace)


class Claim(Struct, frozen=True):
    """The right to write one partition's accounts, until someone claims it again."""

    partition: int
    epoch: int
    day: int  # where its daily clock stood
    progress: Progress = field(default_factory=Progress)


class Changes(Struct):
    """What changed in one partition since it was last saved."""

    claim: Claim
    day: int | None  # of its clock, if that moved
    accounts: dict[str, bytes] = {}
    chunks: dict[tuple[str, bytes], bytes] = {}  # by user and chunk id
    alarms: dict[int, set[str]] = {}  # the users to look at on each day
    rung: set[int] = set()  # days whose alarms have been dealt with
    progress: Progress | None = None

    @property
    def is_empty(self) -> bool:
        return self.day is None and not (self.accounts or self.alarms or self.rung or self.progress)


class Store(Protocol):
    def claim(self, partitions: Collection[int]) -> list[Claim]:
        """Take over. Writes under an earlier claim can no longer replace ours."""

    def load(self, user_ids: Collection[str]) -> dict[str, bytes]:
        """The stored accounts of those users who have one."""

    def shard(self, user_id: str) -> int:
        """Users of one shard are the cheapest to load together."""

    def load_chunks(self, user_id: str, chunk_ids: Collection[bytes]) -> dict[bytes, bytes]:
        """Those of them that are stored. A later save of an id replaces an earlier one."""

    def alarm_days(self, partition: int) -> set[int]: ...

    def alarms(self, partition: int, day: int) -> set[str]: ...

    def save(self, changes: Sequence[Changes]) -> None:
        """Write durably, or raise; also raise if any claim has been superseded.

        A failure may leave any part written, except that an account is never written before its
        chunks and alarms, and progress is noted and rung alarms are dropped only after all else.
        """

    def erase(self, user_id: str, marker: bytes) -> None:
        """Replace the user's account by `marker` for good, and drop their chunks."""

    def scan(self) -> Iterator[tuple[str, bytes]]:
        """Every user and their stored account, in no order."""
