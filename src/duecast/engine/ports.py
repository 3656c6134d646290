"""What the engine needs besides a store. Any method may raise `UnavailableError`."""

from collections.abc import Sequence
from typing import Protocol

from duecast.core.forecasts import Forecast
from duecast.core.tokenizer import DelayRow
from duecast.engine.outputs import OutputRecord, OutputTopic
from duecast.models.kind import Floats, Inputs
from duecast.models.score.scorecard import Scorecard


class Predictor(Protocol):
    @property
    def model_version(self) -> str: ...

    def predict(self, batches: Sequence[Inputs]) -> list[Floats]:
        """One answer for each batch, all from one model."""


class DelayPredictor(Predictor, Protocol):
    @property
    def scorecard(self) -> Scorecard:
        """Of the model that `model_version` names."""


class Shadow(Protocol):
    @property
    def shadow_version(self) -> str | None:
        """Of the model on trial, if there is one."""

    def shadow_forecasts(self, rows: Sequence[DelayRow]) -> list[Forecast]:
        """One for each row's transaction, or none at all. It never raises."""


class Publisher(Protocol):
    def publish(self, topic: OutputTopic, records: Sequence[OutputRecord]) -> None:
        """Start sending, keeping each user's records in order."""

    def forget(self, user_id: str) -> None:
        """Tell consumers that the user was erased."""


class Origins(Protocol):
    """What a batch's source knows of the event at each position."""

    def arrived_us(self, position: int) -> int: ...

    def letter_id(self, position: int) -> str:
        """Of its dead letter, should it be refused."""
