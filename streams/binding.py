"""Ties a keyspace's accounts to the group, topics and offsets from which they were made."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from duecast.config import Settings
from duecast.errors import DuecastError
from duecast.schemas import INPUTS, TRANSACTIONS
from duecast.state.cassandra import CassandraStore
from duecast.state.store import Changes, Progress
from duecast.streams.kafka import Offsets, Position, Topics
from duecast.streams.restore import restore_erasures, restore_from_outputs

FACT, FORMAT = "binding", 1
_REBUILD = "`duecast rebuild` to make the accounts again from the topics"
_REBIND = "`duecast rebind` to keep the accounts and read on from what the topics hold"


class Binding(Struct):
    group: str
    topic_ids: dict[str, str]  # by full name. A topic that is made again gets a new one
    is_ready: bool = True  # all that a new keyspace must know of the past is in it
    format: int = FORMAT


class Binder:
    def __init__(self, settings: Settings, topics: Topics, store: CassandraStore) -> None:
        self._settings, self._topics, self._store = settings, topics, store
        self._keyspace = f"keyspace {settings.cassandra_keyspace}"
        counts = topics.partition_counts()
        self._inputs = [(topics.name(t), p) for t in INPUTS for p in range(counts[t])]
        self._ours = Binding(settings.group, topics.ids(INPUTS))

    def check(self) -> None:
        """Raises unless the accounts hold all input up to where reading will go on."""
        committed = self._topics.committed(self._inputs)  # first, as it follows each save
        binding = self._stored() or self._bind_first(committed)
        self._check_names(binding)
        saved = self._store.saved_offsets()
        if any(saved.values()) and self._store.has_lost_accounts():
            raise DuecastError(f"the accounts of {self._keyspace} are gone: run {_REBUILD}")
        # Read before the offsets, or a busy worker could outrun them and retention with it.
        earliest = self._topics.end_offsets(self._inputs, "earliest")
        starts = committed | self._store.saved_offsets()
        self._check_offsets(starts, earliest, self._topics.end_offsets(self._inputs))
        if not binding.is_ready:
            self._restore()
        elif behind := {at: n for at, n in saved.items() if n < committed.get(at, 0)}:
            # As from a backup. Reading on from `saved` brings the events back.
            name = self._topics.name(TRANSACTIONS)
            since = {at: saved.get(at, 0) for at in self._inputs if at[0] == name}
            if since.keys() & behind.keys():
                restore_erasures(self._settings, self._store, since)

    def check_topics(self) -> None:
        if self._topics.ids(INPUTS) != self._ours.topic_ids:
            raise self._made_again("an input topic")

    def rebuild(self, accept_loss: bool) -> None:
        """Prepare an empty keyspace to read the topics from their start."""
        stored = self._stored()
        if self._store.has_accounts() and not (stored and not stored.is_ready):
            raise DuecastError(
                f"{self._keyspace} holds accounts: set DUECAST_CASSANDRA_KEYSPACE to a new name"
            )
        earliest = self._topics.end_offsets(self._inputs, "earliest")
        if any(earliest.values()) and not accept_loss:
            raise DuecastError(
                f"{sum(earliest.values()):,} input records are gone, so accounts would lack their "
                "past: restore the keyspace from a backup, or add --accept-loss and publish the "
                "history again"
            )
        self._store.set_fact(FACT, _text(replace(self._ours, is_ready=False)))
        self._start_at(earliest)
        self._restore()

    def rebind(self) -> None:
        """Topics that are not the ones read so far are read from their start."""
        if not self._store.has_accounts():
            raise DuecastError(f"{self._keyspace} holds no accounts: run {_REBUILD}")
        was, saved = self._stored(), self._store.saved_offsets()
        same = (
            {name for name, _ in was.topic_ids.items() & self._ours.topic_ids.items()}
            if was
            else ()
        )
        starts = self._topics.end_offsets(self._inputs, "earliest")
        for at, end in self._topics.end_offsets(self._inputs).items():
            if at[0] in same and starts[at] <= saved.get(at, -1) <= end:
                starts[at] = saved[at]
        self._start_at(starts)
        self._store.set_fact(FACT, _text(self._ours))

    def _stored(self) -> Binding | None:
        if not (text := self._store.fact(FACT)):
            return None
        if (binding := msgspec.json.decode(text, type=Binding)).format > FORMAT:
            raise DuecastError(f"a newer duecast has used {self._keyspace}: upgrade")
        return binding

    def _bind_first(self, committed: Offsets) -> Binding:
        """Accounts with no binding are from 0.1.0."""
        has_accounts, group = self._store.has_accounts(), self._settings.group
        if raced := self._stored():
            return raced
        if any(committed.values()) and not has_accounts:
            raise DuecastError(
                f"group {group} has read input, but {self._keyspace} holds no accounts: correct "
                f"DUECAST_CASSANDRA_KEYSPACE or, if they are lost, run {_REBUILD}"
            )
        if has_accounts and not committed:
            raise DuecastError(
                f"{self._keyspace} holds accounts, but group {group} has no offsets: correct the "
                f"settings, or run {_REBIND}"
            )
        first = self._store.set_fact_once(FACT, _text(replace(self._ours, is_ready=has_accounts)))
        return msgspec.json.decode(first, type=Binding)

    def _check_names(self, binding: Binding) -> None:
        if (
            binding.group != self._ours.group
            or binding.topic_ids.keys() != self._ours.topic_ids.keys()
        ):
            raise DuecastError(
                f"{self._keyspace} belongs to group {binding.group} and topic "
                f"{next(iter(binding.topic_ids))}: give each deployment its own "
                f"DUECAST_CASSANDRA_KEYSPACE or, if this one has moved, run {_REBIND}"
            )
        for name, topic_id in binding.topic_ids.items():
            if self._ours.topic_ids[name] != topic_id:
                raise self._made_again(f"topic {name}")

    def _made_again(self, topic: str) -> DuecastError:
        return DuecastError(
            f"{topic} is not the one that {self._keyspace} was made from: correct "
            f"DUECAST_KAFKA_SERVERS or, if it was made again, run {_REBIND}, and send again what "
            "was unread"
        )

    def _check_offsets(self, starts: Offsets, earliest: Offsets, ends: Offsets) -> None:
        for at in self._inputs:
            start, where = starts.get(at, 0), f"partition {at[1]} of {at[0]}"
            if start < earliest[at]:
                fault = f"{earliest[at] - start:,} records of {where} were deleted unread"
            elif start > ends[at]:
                fault = f"{where} has lost its last {start - ends[at]:,} records"
            else:
                continue
            remedy = _REBIND if self._store.has_accounts() else "`duecast rebuild --accept-loss`"
            raise DuecastError(f"{fault}: run {remedy}, and send the missing events again")

    def _restore(self) -> None:
        restore_from_outputs(self._settings, self._store)
        self._store.set_fact(FACT, _text(self._ours))

    def _start_at(self, starts: dict[Position, int]) -> None:
        claims = self._store.claim({partition for _, partition in starts})
        changes = []
        for claim in claims:
            offsets = {name: n for (name, part), n in starts.items() if part == claim.partition}
            changes.append(Changes(claim, None, progress=Progress(offsets, claim.progress.pace)))
        self._store.save(changes)


def _text(binding: Binding) -> str:
    return msgspec.json.encode(binding).decode()
