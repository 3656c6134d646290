"""Answers questions about users from a store and a model, embedded or on the real servers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from duecast.config import Settings, load_settings
from duecast.core.calendar import Calendar
from duecast.core.cohorts import Priors
from duecast.engine.estimates import estimate
from duecast.engine.ports import DelayPredictor
from duecast.errors import DuecastError, UnavailableError
from duecast.models.kind import Floats, Inputs
from duecast.models.score.scorecard import Scorecard
from duecast.queries import explain
from duecast.queries.account_as_of import AccountAsOf, Question, account_as_of, current_score
from duecast.queries.answers import Draw, Explanation, OpenTransactions, Score, WhatIf
from duecast.queries.what_if import what_if
from duecast.state.readers import CassandraReader, ClockedStore, SqliteReader


class Queries:
    """The one way to an answer, for the API, the commands and Python. Threads may share it."""

    def __init__(
        self,
        store: ClockedStore,
        predictor: DelayPredictor,
        calendar: Calendar,
        priors: Priors | None = None,
    ) -> None:
        self._store, self._predictor, self._calendar = store, predictor, calendar
        self._priors = priors

    def account(self, user_id: str) -> AccountAsOf:
        stored = self._store.load([user_id]).get(user_id)
        return account_as_of(self._store, user_id, stored, self._calendar, self._priors)

    def score(self, user_id: str) -> Score:
        answer: Score = self._answer_alone(user_id)
        return answer

    def what_if(self, draw: Draw) -> WhatIf:
        answer: WhatIf = self._answer_alone(draw)
        return answer

    def open_transactions(
        self, user_id: str, offset: int = 0, limit: int = explain.OPEN_PER_PAGE
    ) -> OpenTransactions:
        as_of = self.account(user_id)
        return self._ask(lambda model: explain.open_transactions(as_of, model, offset, limit))

    def explain(self, user_id: str, open_limit: int = explain.OPEN_PER_PAGE) -> Explanation:
        as_of = self.account(user_id)
        return self._ask(lambda model: explain.explain(as_of, self._store, model, open_limit))

    def answer_all(self, asked: list[str | Draw]) -> list[Any]:
        """Scores for ids and what-ifs for draws, or an error in place of one.

        They share one read of the store and one call to the model.
        """
        stored = self._store.load({_user_of(each) for each in asked})
        return self._ask(lambda model: self._answer_with(model, asked, stored))

    def _answer_with(
        self, model: DelayPredictor, asked: list[str | Draw], stored: dict[str, bytes]
    ) -> list[Any]:
        questions = [self._question(each, stored.get(_user_of(each)), model) for each in asked]
        sound = [each for each in questions if isinstance(each, Question)]
        if not sound:
            return questions
        rows = [row for each in sound for row in each.rows]
        agings = [aging for each in sound for aging in each.agings]
        said, answers, end = estimate(model, rows, agings, reasons=True), list[Any](questions), 0
        for index, each in enumerate(questions):
            if isinstance(each, Question):
                start, end, user_id = end, end + len(each.rows), _user_of(asked[index])
                assessments = [said.assess(user_id, agings[i], i, i) for i in range(start, end)]
                answers[index] = each.answer(assessments, said.delays.drawn[start:end])
        return answers

    def _question(
        self, asked: str | Draw, stored: bytes | None, model: DelayPredictor
    ) -> Question | DuecastError:
        may_be_new = isinstance(asked, Draw)
        try:
            as_of = account_as_of(
                self._store, _user_of(asked), stored, self._calendar, self._priors, may_be_new
            )
            return what_if(as_of, asked, model) if isinstance(asked, Draw) else current_score(as_of)
        except DuecastError as error:
            return error

    def _answer_alone(self, asked: str | Draw) -> Any:
        [answer] = self.answer_all([asked])
        if isinstance(answer, DuecastError):
            raise answer
        return answer

    def _ask[Answer](self, question: Callable[[DelayPredictor], Answer]) -> Answer:
        """An answer takes several predictions. If a promotion falls between them, start again."""
        with suppress(_ModelChangedError):
            return question(_OneModel(self._predictor))
        return question(_OneModel(self._predictor))


def _user_of(asked: str | Draw) -> str:
    return asked if isinstance(asked, str) else asked.user_id


class _ModelChangedError(UnavailableError):
    pass


class _OneModel:
    def __init__(self, predictor: DelayPredictor) -> None:
        self._predictor, self.model_version = predictor, ""

    @property
    def scorecard(self) -> Scorecard:
        return self._predictor.scorecard

    def predict(self, batches: Sequence[Inputs]) -> list[Floats]:
        delays = self._predictor.predict(batches)
        if self.model_version not in ("", self._predictor.model_version):
            raise _ModelChangedError("the serving model is being changed")
        self.model_version = self._predictor.model_version
        return delays


@contextmanager
def open_queries(
    settings: Settings | None = None, store: Path | None = None, model: Path | None = None
) -> Iterator[Queries]:
    """On an embedded `store` and a `model` folder or, with neither, on the real servers."""
    settings = settings or load_settings()
    calendar, priors = Calendar(settings.zone), settings.priors
    if store and model:
        from duecast.inference.local import LocalPredictor
        from duecast.models.torchscript import one_thread

        with closing(SqliteReader(store)) as accounts, one_thread():  # once, not for each request
            yield Queries(accounts, LocalPredictor(model), calendar, priors)
    elif store or model:
        raise DuecastError("give --store and --model together, or neither for the real servers")
    else:
        from duecast.inference.promoted import PromotedModel

        with (
            closing(CassandraReader(settings)) as cassandra,
            closing(PromotedModel(settings, cassandra)) as serving,
        ):
            cassandra.check_zone()
            yield Queries(cassandra, serving, calendar, priors)
