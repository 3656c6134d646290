"""Which models are in use, as `duecast model` stores it."""

import time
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
    """Reads the store at most once in `REREAD_SECONDS`."""

    def __init__(self, store: Facts, kind: ModelKind[Any]) -> None:
        self._store, self._kind = store, kind
        self.reread()

    def current(self) -> Pointer | None:
        return self.reread() if time.monotonic() >= self._reread_at else self._pointer

    def reread(self) -> Pointer | None:
        self._reread_at = time.monotonic() + REREAD_SECONDS
        self._pointer = read_pointer(self._store, self._kind)
        return self._pointer
