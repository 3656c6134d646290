"""The delay predictor that follows `duecast model promote`. Loads no torch."""

import threading
import time
from collections.abc import Sequence

import structlog

from duecast.config import Settings
from duecast.core.forecasts import Forecast
from duecast.core.tokenizer import DelayRow
from duecast.engine.estimates import forecast_of, predict_delays
from duecast.errors import UnavailableError
from duecast.inference.following import Follower
from duecast.inference.pointer import CachedPointer, Facts
from duecast.inference.triton import TritonClient, TritonPredictor
from duecast.models.delay.info import DELAY
from duecast.models.kind import Floats, Inputs
from duecast.models.score.scorecard import Scorecard, prior_scorecard

SHADOW_TIMEOUT_SECONDS, SHADOW_REST_SECONDS = 2.0, 30.0

log = structlog.get_logger()


class PromotedModel:
    """The promoted model or, until there is one, the one model that Triton serves.

    Threads may share it. It changes models only between calls to `predict`.
    """

    def __init__(self, settings: Settings, store: Facts) -> None:
        self._pointers = CachedPointer(store, DELAY)
        self._client = TritonClient(settings)
        impatient = settings.model_copy(update={"timeout_seconds": SHADOW_TIMEOUT_SECONDS})
        self._shadow_client = TritonClient(impatient)
        self._follower, self._shadows = (
            Follower(self._client, DELAY),
            Follower(self._shadow_client, DELAY),
        )
        self._shadow: TritonPredictor | None = None
        self._shadow_rests_until: dict[str, float] = {}
        self._thread = threading.local()
        try:
            self._pointer = self._pointers.current()
            self._use(self._follower.wait_for(self._pointer.serving if self._pointer else None))
        except BaseException:
            self.close()
            raise

    @property
    def model_version(self) -> str:
        return self._last_used.model_version

    @property
    def scorecard(self) -> Scorecard:
        return self._last_used.scorecard

    @property
    def _last_used(self) -> TritonPredictor:
        """The model that made this thread's last prediction."""
        return getattr(self._thread, "model", self._serving)

    def predict(self, batches: Sequence[Inputs]) -> list[Floats]:
        pointer = self._pointer = self._pointers.current()
        is_new = pointer and pointer.serving != self._serving.model_version
        if pointer and is_new and (promoted := self._follower.if_ready(pointer.serving)):
            self._use(promoted)
        model = self._serving
        try:
            delays = model.predict(batches)
        except UnavailableError:
            # It may have been replaced and unloaded since the pointer was read.
            pointer = self._pointer = self._pointers.reread()
            if pointer and pointer.serving == model.model_version:
                raise
            self._use(self._follower.wait_for(pointer.serving if pointer else None))
            if self._serving.model_version == model.model_version:
                raise
            model = self._serving
            delays = model.predict(batches)
        self._thread.model = model
        return delays

    @property
    def shadow_version(self) -> str | None:
        """None also while a shadow that failed is left alone."""
        version = self._pointer.shadow if self._pointer else None
        if version and time.monotonic() >= self._shadow_rests_until.get(version, 0):
            return version
        return None

    def shadow_forecasts(self, rows: Sequence[DelayRow]) -> list[Forecast]:
        """One for each row's transaction, or none at all. It never raises."""
        if not (rows and (version := self.shadow_version)):
            return []
        try:
            if not (self._shadow and self._shadow.model_version == version):
                self._shadow = self._shadows.if_ready(version)
            delays = predict_delays(self._shadow, rows).drawn if self._shadow else []
            return [forecast_of(each, version) for each in delays]
        except Exception as error:  # whatever is wrong with a model on trial, scoring goes on
            self._shadow = None
            self._shadow_rests_until = {version: time.monotonic() + SHADOW_REST_SECONDS}
            log.warning("the shadow model failed", model_version=version, reason=str(error))
            return []

    def close(self) -> None:
        self._client.close()
        self._shadow_client.close()

    def _use(self, model: TritonPredictor) -> None:
        if model.scorecard is prior_scorecard():
            log.warning("the model has no scorecard: scores use the prior until it is retrained")
        self._serving = model
