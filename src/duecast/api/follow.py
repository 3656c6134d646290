"""Keeps an `OutputIndex` up to date from Kafka."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from threading import Event, Thread
from typing import Annotated, NotRequired, TypedDict

import structlog
from confluent_kafka import (
    Message,
)
from msgspec import Meta

from duecast.config import Settings
from duecast.core.aging import Status
from duecast.core.warnings import Severity
from duecast.errors import InvalidEventError
from duecast.queries.output_index import OutputIndex
from duecast.schemas import SCORES, WARNINGS
from duecast.schemas.codec import Codec
from duecast.state.accounts import erased_among
from duecast.state.store import Store
from duecast.streams.kafka import Offsets
from duecast.streams.reader import TopicReader, decoded

RECORDS_AT_ONCE = 250  # requests wait while these are written
CHECK_SECONDS = 2.0

log = structlog.get_logger()


class _Record(TypedDict):
    user_id: str
    sequence: int
    as_of: Annotated[datetime, Meta(tz=True)]
    score: Annotated[int, Meta(ge=0, le=1000)]


class _Score(_Record):
    status: Status
    currency: str
    open_amount: Decimal
    other_open_amounts: dict[str, Decimal]
    days_past_due: int
    p_delinquent: NotRequired[float | None]
    incomplete: NotRequired[bool]


class _Warning(_Record):
    warning_id: str
    state: str
    kind: str
    severity: Severity
    message: str


_SHAPES = {SCORES: _Score, WARNINGS: _Warning}


@contextmanager
def following(settings: Settings, index: OutputIndex, store: Store) -> Iterator[None]:
    follower = _Follower(settings, index, store)
    index.feed = "catching_up"
    follower.start()
    try:
        yield
    finally:
        follower.stopping.set()
        follower.join()


class _Follower(Thread):
    def __init__(self, settings: Settings, index: OutputIndex, store: Store) -> None:
        super().__init__(name="follower", daemon=True)
        self._settings, self._index, self._codec = settings, index, Codec(settings)
        self._kept: Offsets = {}  # all before these is in the index
        self._store, self._unchecked = store, index.user_ids()  # from an earlier run
        self.stopping = Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self._follow()
            except Exception as error:  # the page must never pass off old figures as current
                self._index.feed = "interrupted"
                log.warning("not following the output topics", reason=str(error))
                self.stopping.wait(CHECK_SECONDS)

    def _follow(self) -> None:
        while self._unchecked and not self.stopping.is_set():  # their tombstones may be gone
            erased = erased_among(self._store, self._unchecked[-RECORDS_AT_ONCE:])
            self._index.add(SCORES, [{"user_id": each, "erased": True} for each in erased])
            del self._unchecked[-RECORDS_AT_ONCE:]
        with closing(TopicReader(self._settings, list(_SHAPES), self._kept)) as reader:
            while not self.stopping.is_set():
                reader.find_ends()
                check_at = time.monotonic() + CHECK_SECONDS
                while time.monotonic() < check_at and not self.stopping.is_set():
                    self._keep(reader.poll(RECORDS_AT_ONCE))
                    self._kept = dict(reader.offsets)
                self._index.feed = "following" if reader.at_ends else "catching_up"

    def _keep(self, messages: Sequence[Message]) -> None:
        records = defaultdict(list)
        for message in messages:
            topic = (message.topic() or "").removeprefix(self._settings.topic_prefix)
            try:
                record = decoded(self._codec, topic, message, _SHAPES[topic])
            except InvalidEventError as problem:
                log.warning("skipped a record", topic=topic, reason=str(problem))
            else:
                records[topic].append(record)
        for topic, some in records.items():
            self._index.add(topic, some)
