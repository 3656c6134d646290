"""A promotion loads its model on one of Triton's replicas. Each client sees to its own."""

import threading
import time
from contextlib import suppress
from typing import Any

import structlog

from duecast.errors import DuecastError, UnavailableError
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.models.kind import ModelKind

RETRY_SECONDS = 1.0

log = structlog.get_logger()


class Follower:
    def __init__(self, client: TritonClient, kind: ModelKind[Any]) -> None:
        self._client, self._kind = client, kind
        self._loading, self._retry_at = threading.Lock(), 0.0

    def wait_for(self, version: str | None) -> TritonPredictor:
        """With no version, the one model of its kind that Triton serves."""
        with suppress(UnavailableError):
            return TritonPredictor(self._client, version, self._kind)
        if version:
            self._client.load(self._kind.triton_name(version))
        return TritonPredictor(self._client, version, self._kind)

    def if_ready(self, version: str) -> TritonPredictor | None:
        """Otherwise it has the model loaded, while the caller goes on with the one that it has."""
        if self._loading.locked() or time.monotonic() < self._retry_at:
            return None
        try:
            return TritonPredictor(self._client, version, self._kind)
        except DuecastError as error:
            log.warning("cannot use this model yet", model_version=version, reason=str(error))
            self._retry_at = time.monotonic() + RETRY_SECONDS
            if isinstance(error, UnavailableError) and self._loading.acquire(blocking=False):
                threading.Thread(target=self._load, args=(version,), daemon=True).start()
        return None

    def _load(self, version: str) -> None:
        try:
            self._client.load(self._kind.triton_name(version))
        except (UnavailableError, ValueError) as error:  # the second: the client was closed
            log.warning("Triton did not load a model", model_version=version, reason=str(error))
        finally:
            self._loading.release()
