"""Which models are in use, as `duecast model` stores it."""

import time
from math import inf
from operator import itemgetter
from threading import Lock, Thread
from typing import Any, Protocol

import msgspec

from duecast.errors import DuecastError
from duecast.models.kind import ModelKind

POINTER_FORMAT = 1
REREAD_SECONDS = 1.0


class Facts(Protocol):
    def fact(self, name: str) -> str | None: ...


class Pointer(msgspec.Struct, frozen=True):
    """Which model versions are in use. It is stored as one value, so it changes all at once."""

    serving: str
    previous: str | None = None
    shadow: str | None = None
    format: int = POINTER_FORMAT

    @property
    def versions(self) -> set[str]:
        return {each for each in (self.serving, self.previous, self.shadow) if each}

    def promoted(self, version: str) -> Pointer:
        if version == self.serving:
            return self
        return Pointer(version, self.serving, None if self.shadow == version else self.shadow)

    def to_text(self) -> str:
        return msgspec.json.encode(self).decode()


def pointer_from(text: str) -> Pointer:
    pointer = msgspec.json.decode(text, type=Pointer)
    if pointer.format > POINTER_FORMAT:
        raise DuecastError(f"the models in use are stored in format {pointer.format}: upgrade")
    return pointer


def read_pointer(store: Facts, kind: ModelKind[Any]) -> Pointer | None:
    text = store.fact(kind.pointer_fact)
    return pointer_from(text) if text else None


class CachedPointer:
    """Never older than `REREAD_SECONDS`. While in use it is read ahead, so that nobody waits."""

    def __init__(self, store: Facts, kind: ModelKind[Any]) -> None:
        self._store, self._kind, self._reading_ahead = store, kind, Lock()
        self._latest: tuple[float, Pointer | None] = -inf, None  # and when its read began
        self.reread()

    def current(self) -> Pointer | None:
        read_at, pointer = self._latest
        if (age := time.monotonic() - read_at) >= REREAD_SECONDS:
            return self.reread()
        if age >= REREAD_SECONDS / 2 and self._reading_ahead.acquire(blocking=False):
            Thread(target=self._read_ahead, daemon=True).start()
        return pointer

    def reread(self) -> Pointer | None:
        read = time.monotonic(), read_pointer(self._store, self._kind)
        self._latest = max(self._latest, read, key=itemgetter(0))
        return read[1]

    def _read_ahead(self) -> None:
        try:
            self.reread()
        except DuecastError:  # whoever next waits for it is told
            time.sleep(REREAD_SECONDS)
        finally:
            self._reading_ahead.release()
