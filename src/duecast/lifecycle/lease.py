"""Lets one command at a time change the models, whichever machine it runs on."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from duecast.errors import DuecastError, UnavailableError
from duecast.state.cassandra import CassandraStore

LEASE_SECONDS, WAIT_SECONDS = 20, 180  # a killed command holds the others up for the first
_NAME = "models-lease"
_TAKE = f"UPDATE facts USING TTL {LEASE_SECONDS} SET value = ? WHERE name = ? IF value = ?"


@contextmanager
def lease(store: CassandraStore) -> Iterator[None]:
    holder, deadline, done = uuid4().hex, time.monotonic() + WAIT_SECONDS, threading.Event()
    while not store.query(_TAKE, holder, _NAME, None)[0][0]:
        if time.monotonic() > deadline:
            raise DuecastError("another command is changing the models: try again when it is done")
        time.sleep(0.5)

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 4):
            with suppress(UnavailableError):
                store.query(_TAKE, holder, _NAME, holder)

    renewer = threading.Thread(target=renew)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with suppress(UnavailableError):  # it lapses by itself
            store.query("DELETE FROM facts WHERE name = ? IF value = ?", _NAME, holder)
