"""Outputs that are saved with their account first, and sent only then.

A warning depends on the order in which the topics were read, and so does an outcome once money
goes on account or something is corrected. After a crash that order differs, so what had been sent
might never be put right. What was saved is never undone, and an alarm saved with it makes the next
owner send it.
"""

from typing import NamedTuple

from msgspec import msgpack

from duecast.core.account import Account
from duecast.engine.outputs import EarlyWarning, RetrainingOutcome
from duecast.engine.ports import Publisher

_decode_outcome = msgpack.Decoder(RetrainingOutcome).decode
_decode_warning = msgpack.Decoder(EarlyWarning).decode


class _Taken(NamedTuple):
    account: Account
    partition: int
    outcomes: dict[str, bytes]
    warnings: list[bytes]


class Outbox:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._watched: dict[str, tuple[Account, int]] = {}  # with its partition
        self._taken: dict[str, _Taken] = {}
        self.has_warnings = False  # that are not taken yet

    @property
    def is_loaded(self) -> bool:
        return bool(self._watched)

    def watch(self, account: Account, partition: int) -> None:
        """It has something unsent."""
        self._watched[account.user_id] = account, partition
        self.has_warnings |= bool(account.record.unsent_warnings)

    def keep(
        self, account: Account, partition: int, output: RetrainingOutcome | EarlyWarning
    ) -> None:
        record, packed = account.record, msgpack.encode(output)
        if isinstance(output, EarlyWarning):
            record.unsent_warnings = record.unsent_warnings or []
            record.unsent_warnings.append(packed)
        else:
            record.unsent_outcomes = record.unsent_outcomes or {}
            record.unsent_outcomes[output.transaction_id] = packed
        self.watch(account, partition)

    def take(self) -> dict[str, int]:
        """Note what is about to be saved. Returns its users, with their partitions."""
        for user_id, (account, partition) in self._watched.items():
            if (record := account.record).has_unsent:
                unsent = dict(record.unsent_outcomes or {}), list(record.unsent_warnings or ())
                self._taken[user_id] = _Taken(account, partition, *unsent)
        self._watched, self.has_warnings = {}, False
        return {user_id: each.partition for user_id, each in self._taken.items()}

    def send_taken(self) -> dict[str, int]:
        """Returns the users whose accounts that changes, with their partitions."""
        taken, self._taken = self._taken, {}
        outcomes, warnings = list[bytes](), list[bytes]()
        for each in taken.values():
            outcomes += each.outcomes.values()
            warnings += each.warnings
            record = each.account.record
            unsent = (record.unsent_outcomes or {}).items()
            newer = {key: packed for key, packed in unsent if each.outcomes.get(key) != packed}
            record.unsent_outcomes = newer or None
            record.unsent_warnings = (record.unsent_warnings or [])[len(each.warnings) :] or None
        if warnings:
            self._publisher.publish("early-warning", list(map(_decode_warning, warnings)))
        if outcomes:
            self._publisher.publish("retraining-outcomes", list(map(_decode_outcome, outcomes)))
        return {user_id: each.partition for user_id, each in taken.items()}

    def drop(self, user_id: str) -> None:
        self._watched.pop(user_id, None)
        self._taken.pop(user_id, None)
