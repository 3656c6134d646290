"""What a new keyspace must know of the past, and cannot learn by reading the events in order."""

import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from itertools import batched
from typing import Any

import structlog
from msgspec import Struct

from duecast.config import Settings
from duecast.core.backfill import Backfill
from duecast.core.record import AccountRecord, Fold
from duecast.core.warnings import WarningState
from duecast.engine.outputs import account_sequence
from duecast.errors import InvalidEventError
from duecast.inference.pointer import Pointer, read_pointer
from duecast.inference.triton import TritonClient
from duecast.models.delay.info import DELAY
from duecast.models.fraud.info import FRAUD
from duecast.models.kind import ModelKind
from duecast.schemas import DECISIONS, SCORES, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.state.cassandra import CassandraStore
from duecast.state.decisions import CassandraDecisions, Decision, UserDecisions
from duecast.state.format import encode_account, encode_erasure
from duecast.streams.kafka import Offsets, Topics
from duecast.streams.markers import is_erasure, key_of
from duecast.streams.reader import TopicReader, read_topic

DECISIONS_AT_ONCE = 100

log = structlog.get_logger()


class _LastScore(Struct, gc=False):
    user_id: str
    sequence: int
    model_version: str
    transaction_id: str | None = None
    fraud_model_version: str | None = None
    active_warnings: tuple[str, ...] = ()
    active_warning_ids: tuple[str, ...] = ()  # 0.1.0 gave none


def restore_from_outputs(settings: Settings, store: CassandraStore) -> None:
    """Who was erased, which models were in use, what was decided, and what consumers hold."""
    codec, last, erased = Codec(settings), dict[str, _LastScore](), dict[str, int]()
    delay_version, fraud_version, was_used = (0, ""), (0, ""), False
    for message in read_topic(settings, SCORES, drain=True):
        was_used, sent_ms = True, message.timestamp()[1]
        if (value := message.value()) is None:
            erased.setdefault(key_of(message), sent_ms * 1000)
            continue
        try:
            score = codec.decode(SCORES, value, _LastScore)
        except InvalidEventError:
            continue
        if score.sequence >= last.get(score.user_id, score).sequence:
            last[score.user_id] = score
        if sent_ms >= delay_version[0]:
            delay_version = sent_ms, score.model_version
        if score.transaction_id and sent_ms >= fraud_version[0]:
            fraud_version = sent_ms, score.fraud_model_version or ""
    _restore_decisions(settings, store)
    if not was_used and not _has_outputs_gone(settings):
        return
    for user_id, at_us in erased.items():
        store.erase(user_id, encode_erasure(at_us))
    restore_erasures(settings, store, {})
    _restore_model(settings, store, DELAY, delay_version[1])
    _restore_model(settings, store, FRAUD, fraud_version[1])
    store.seed((user_id, _seed(score)) for user_id, score in last.items())


def restore_erasures(settings: Settings, store: CassandraStore, since: Offsets) -> None:
    with closing(TopicReader(settings, [TRANSACTIONS], since)) as reader:
        reader.find_ends()
        for message in filter(is_erasure, reader.until_ends()):
            store.erase(key_of(message), encode_erasure(message.timestamp()[1] * 1000))


def _restore_decisions(settings: Settings, store: CassandraStore) -> None:
    codec, by_user = Codec(settings), defaultdict[str, dict[str, Decision]](dict)
    for message in read_topic(settings, DECISIONS, drain=True):
        if (value := message.value()) is None:
            by_user.pop(key_of(message), None)
            continue
        decision = codec.decode(DECISIONS, value, Decision)
        own = by_user[decision.user_id]
        if decision.released_at or decision.request_id not in own:
            own[decision.request_id] = decision
    decisions, now = CassandraDecisions(store), datetime.now(UTC)
    for user_id, own in by_user.items():
        for some in batched(own.values(), DECISIONS_AT_ONCE, strict=False):
            while True:
                version, book, known = decisions.read({user_id: [d.request_id for d in some]})[
                    user_id
                ]
                new = {each.request_id: each for each in some if each.request_id not in known}
                for decision in new.values():
                    book.note(decision)
                book.holds = {
                    key: hold for key, hold in book.holds.items() if hold.expires_at > now
                }
                if not (new and decisions.write({user_id: UserDecisions(version, book, new)})):
                    break


def _has_outputs_gone(settings: Settings) -> bool:
    return Topics(settings).have_lost_records([SCORES])


def _restore_model(
    settings: Settings, store: CassandraStore, kind: ModelKind[Any], version: str
) -> None:
    """Unless one has been promoted in this keyspace."""
    if not version or read_pointer(store, kind):
        return
    with closing(TritonClient(settings)) as triton:
        is_there = kind.triton_name(version) in triton.ready_models()
    if is_there:
        store.set_fact(kind.pointer_fact, Pointer(version).to_text())
        log.info("serving the model that scored last", kind=kind.name, model_version=version)
    else:
        log.warning("Triton no longer serves the model that scored last", model_version=version)


def _seed(score: _LastScore) -> bytes:
    """An account with no events, which stays quiet until they have all been read again."""
    warnings = WarningState(episodes_before=time.time_ns() // 1_000_000)
    for condition, warning_id in zip(score.active_warnings, score.active_warning_ids, strict=False):
        warnings.restore(condition, warning_id)
    backfill = Backfill(published_sequence=account_sequence(score.sequence) or 1)
    return encode_account(AccountRecord(warnings=warnings, backfill=backfill), Fold())
