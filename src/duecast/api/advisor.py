"""Answers questions about users from a store and a model, embedded or on the real servers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from duecast.api.stores import CassandraReader, SqliteReader
from duecast.config import Settings
from duecast.core.calendar import Calendar
from duecast.core.cohorts import Priors
from duecast.core.view import Floats, ModelInputs
from duecast.engine import explain
from duecast.engine.answers import Draw, Explanation, OpenTransactions, Score, WhatIf
from duecast.engine.ports import Predictor
from duecast.engine.subject import ClockedStore, Subject, current_score, load_subject
from duecast.engine.what_if import what_if
from duecast.errors import DuecastError, UnavailableError

Answer = TypeVar("Answer")


class Advisor:
    """Threads may share it."""

    def __init__(
        self,
        store: ClockedStore,
        predictor: Predictor,
        calendar: Calendar,
        priors: Priors | None = None,
    ) -> None:
        self._store, self._predictor, self._calendar = store, predictor, calendar
        self._priors = priors

    def subject(self, user_id: str, may_be_new: bool = False) -> Subject:
        return load_subject(self._store, user_id, self._calendar, self._priors, may_be_new)

    def score(self, user_id: str) -> Score:
        return current_score(self.subject(user_id), self._predictor)

    def open_transactions(self, user_id: str, offset: int, limit: int) -> OpenTransactions:
        subject = self.subject(user_id)
        return self._ask(lambda model: explain.open_transactions(subject, model, offset, limit))

    def explain(self, user_id: str, open_limit: int = explain.OPEN_PER_PAGE) -> Explanation:
        subject = self.subject(user_id)
        return self._ask(lambda model: explain.explain(subject, self._store, model, open_limit))

    def what_if(self, draw: Draw) -> WhatIf:
        subject = self.subject(draw.user_id, may_be_new=True)
        return self._ask(lambda model: what_if(subject, draw, model))

    def _ask(self, question: Callable[[Predictor], Answer]) -> Answer:
        """An answer takes several predictions. If a promotion falls between them, start again."""
        with suppress(_ModelChangedError):
            return question(_OneModel(self._predictor))
        return question(_OneModel(self._predictor))


class _ModelChangedError(UnavailableError):
    pass


class _OneModel:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.model_version = predictor, ""

    def predict(self, batches: Sequence[ModelInputs]) -> list[Floats]:
        delays = self._predictor.predict(batches)
        if self.model_version not in ("", self._predictor.model_version):
            raise _ModelChangedError("the serving model is being changed")
        self.model_version = self._predictor.model_version
        return delays


@contextmanager
def open_advisor(settings: Settings, store: Path | None, model: Path | None) -> Iterator[Advisor]:
    calendar, priors = Calendar(settings.zone), settings.priors
    if store and model:
        with closing(SqliteReader(store)) as accounts:
            import torch

            from duecast.inference.local import LocalPredictor

            torch.set_num_threads(1)  # batches are small, and requests have threads of their own
            yield Advisor(accounts, LocalPredictor(model), calendar, priors)
    elif store or model:
        raise DuecastError("give --store and --model together, or neither for the real servers")
    else:
        from duecast.inference.serving import ServingModel

        with (
            closing(CassandraReader(settings)) as cassandra,
            closing(ServingModel(settings, cassandra)) as serving,
        ):
            cassandra.clock_day("")  # refuses a wrong zone at once
            yield Advisor(cassandra, serving, calendar, priors)
