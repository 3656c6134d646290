"""The predictor that follows `duecast model promote`. Loads no torch."""

import threading
import time
from collections.abc import Sequence
from typing import Protocol

import msgspec
import structlog

from duecast.config import Settings
from duecast.core.forecasts import Forecast
from duecast.core.view import Floats, ModelInputs, View
from duecast.engine.estimates import estimate
from duecast.errors import DuecastError, UnavailableError
from duecast.inference.triton import TritonClient, TritonPredictor

POINTER_FACT, POINTER_FORMAT = "models", 1
REREAD_SECONDS = 1.0
SHADOW_TIMEOUT_SECONDS, SHADOW_REST_SECONDS = 2.0, 30.0

log = structlog.get_logger()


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

    def promoted(self, version: str) -> "Pointer":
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


def read_pointer(store: Facts) -> Pointer | None:
    text = store.fact(POINTER_FACT)
    return pointer_from(text) if text else None


class ServingModel:
    """The promoted model or, until there is one, the one model that Triton serves.

    Threads may share it. It changes models only between calls to `predict`.
    """

    def __init__(self, settings: Settings, store: Facts) -> None:
        self._store, self._client = store, TritonClient(settings)
        impatient = settings.model_copy(update={"timeout_seconds": SHADOW_TIMEOUT_SECONDS})
        self._shadow_client = TritonClient(impatient)
        self._shadow_rests_until: dict[str, float] = {}
        self._thread = threading.local()
        self._reread_at = 0.0
        try:
            self._follow(read_pointer(store))
        except BaseException:
            self.close()
            raise

    @property
    def model_version(self) -> str:
        """Of the model that made this thread's last prediction."""
        return getattr(self._thread, "version", self._serving.model_version)

    def predict(self, batches: Sequence[ModelInputs]) -> list[Floats]:
        if time.monotonic() >= self._reread_at:
            self._reread_at = time.monotonic() + REREAD_SECONDS
            if (pointer := read_pointer(self._store)) != self._pointer:
                self._follow(pointer)
        model = self._serving
        try:
            delays = model.predict(batches)
        except UnavailableError:
            # It may have been replaced and unloaded since the pointer was read.
            self._follow(read_pointer(self._store))
            if self._serving.model_version == model.model_version:
                raise
            model = self._serving
            delays = model.predict(batches)
        self._thread.version = model.model_version
        return delays

    @property
    def shadow_version(self) -> str | None:
        """None also while a shadow that failed is left alone."""
        version = self._pointer.shadow if self._pointer else None
        if version and time.monotonic() >= self._shadow_rests_until.get(version, 0):
            return version
        return None

    def shadow_forecasts(self, views: Sequence[View]) -> list[Forecast]:
        """One for each view's transaction, or none at all. It never raises."""
        if not (views and (version := self.shadow_version)):
            return []
        try:
            delays = estimate(TritonPredictor(self._shadow_client, version), views).drawn
            return [Forecast(row[0], row[1], row[2], row[3], row[4], version) for row in delays]
        except Exception as error:  # whatever is wrong with a model on trial, scoring goes on
            self._shadow_rests_until = {version: time.monotonic() + SHADOW_REST_SECONDS}
            log.warning("the shadow model failed", model_version=version, reason=str(error))
            return []

    def close(self) -> None:
        self._client.close()
        self._shadow_client.close()

    def _follow(self, pointer: Pointer | None) -> None:
        self._serving = TritonPredictor(self._client, pointer.serving if pointer else None)
        self._pointer, self._reread_at = pointer, time.monotonic() + REREAD_SECONDS
