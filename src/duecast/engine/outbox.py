"""Outcomes that are saved with their account first, and sent only then.

Once money goes on account or something is corrected, an outcome depends on the order in which the
topics were read. After a crash that order differs, so what had been sent might never be put right.
What was saved is never undone, and an alarm saved with it makes the next owner send it.
"""

from msgspec import msgpack

from duecast.core.account import Account
from duecast.engine.outputs import RetrainingOutcome
from duecast.engine.ports import Publisher

MOST_UNSENT = 5000  # for one account, which must fit in one write. Any more are sent at once

_decode = msgpack.Decoder(RetrainingOutcome).decode


class Outbox:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._watched: dict[str, tuple[Account, int]] = {}  # with its partition
        self._taken: dict[str, tuple[Account, int, dict[str, bytes]]] = {}

    @property
    def is_loaded(self) -> bool:
        return bool(self._watched)

    def watch(self, account: Account, partition: int) -> None:
        """It has unsent outcomes, or is about to."""
        self._watched[account.user_id] = account, partition

    def keep(self, account: Account, outcome: RetrainingOutcome) -> bool:
        """Returns whether there was room."""
        unsent = account.record.unsent_outcomes = account.record.unsent_outcomes or {}
        if has_room := len(unsent) < MOST_UNSENT:
            unsent[outcome.transaction_id] = msgpack.encode(outcome)
        return has_room

    def take(self) -> list[tuple[str, int]]:
        """Note what is about to be saved. Returns its users and their partitions."""
        for user_id, (account, partition) in self._watched.items():
            if unsent := account.record.unsent_outcomes:
                self._taken[user_id] = account, partition, dict(unsent)
        self._watched = {}
        return [(user_id, partition) for user_id, (_, partition, _) in self._taken.items()]

    def send_taken(self) -> dict[str, int]:
        """Returns the users whose accounts that changes, with their partitions."""
        taken, self._taken = self._taken, {}
        for account, _, saved in taken.values():
            self._publisher.publish("retraining-outcomes", list(map(_decode, saved.values())))
            unsent = (account.record.unsent_outcomes or {}).items()
            newer = {key: outcome for key, outcome in unsent if saved.get(key) != outcome}
            account.record.unsent_outcomes = newer or None
        return {user_id: partition for user_id, (_, partition, _) in taken.items()}

    def drop(self, user_id: str) -> None:
        self._watched.pop(user_id, None)
        self._taken.pop(user_id, None)
