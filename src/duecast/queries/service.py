"""Answers questions about users from a store and a model, embedded or on the real servers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, cast

from duecast.config import Settings, load_settings
from duecast.core.calendar import Calendar
from duecast.engine.estimates import estimate
from duecast.engine.ports import DelayPredictor
from duecast.errors import DuecastError, UnavailableError
from duecast.models.kind import Floats, Inputs
from duecast.models.score.scorecard import Scorecard
from duecast.queries import explain
from duecast.queries.account_as_of import (
    AccountAsOf,
    Question,
    account_as_of,
    as_known_on,
    current_score,
)
from duecast.queries.answers import Draw, Explanation, OpenTransactions, Score, WhatIf
from duecast.queries.limits import standing_holds
from duecast.queries.what_if import Appraisal, Appraised, appraisal, what_if
from duecast.state.decisions import FILE_SUFFIX, CassandraDecisions, DecisionStore, SqliteDecisions
from duecast.state.readers import CassandraReader, ClockedStore, SqliteReader

Asked = str | Draw | Appraised


class Queries:
    """The one way to an answer, for the API, the commands and Python. Threads may share it."""

    def __init__(
        self,
        store: ClockedStore,
        predictor: DelayPredictor,
        decisions: DecisionStore,
        settings: Settings,
    ) -> None:
        self.store, self.decisions, self.policy = store, decisions, settings.credit_policy
        self._predictor, self._priors = predictor, settings.priors
        self._calendar = Calendar(settings.zone)

    def account(
        self, user_id: str, on: date | None = None, may_be_new: bool = False
    ) -> AccountAsOf:
        now = self._account(user_id, self.store.load([user_id]).get(user_id), may_be_new)
        return as_known_on(now, self.store, on) if on else now

    def score(self, user_id: str, as_of: date | None = None) -> Score:
        question = current_score(self.account(user_id, as_of))
        answer: Score = self._ask(lambda model: _answered(model, [user_id], [question]))[0]
        return answer

    def what_if(self, draw: Draw) -> WhatIf:
        [answer] = self.answer_all([draw])
        if isinstance(answer, DuecastError):
            raise answer
        return cast(WhatIf, answer)

    def open_transactions(
        self,
        user_id: str,
        offset: int = 0,
        limit: int = explain.OPEN_PER_PAGE,
        as_of: date | None = None,
    ) -> OpenTransactions:
        account = self.account(user_id, as_of)
        return self._ask(lambda model: explain.open_transactions(account, model, offset, limit))

    def explain(
        self, user_id: str, open_limit: int = explain.OPEN_PER_PAGE, as_of: date | None = None
    ) -> Explanation:
        account = self.account(user_id, as_of)
        return self._ask(lambda model: explain.explain(account, self.store, model, open_limit))

    def answer_all(self, asked: Sequence[Asked]) -> list[Any]:
        """Scores for ids, what-ifs for draws, and appraisals; or an error in place of one.

        They share one read of the store and one call to the model.
        """
        users = [each if isinstance(each, str) else each.user_id for each in asked]
        drawing = {each.user_id: () for each in asked if isinstance(each, Draw)}
        books = self.decisions.read(drawing) if drawing else {}  # before the accounts
        stored = self.store.load(set(users))
        questions = [
            self._question(each, user_id, stored.get(user_id))
            for each, user_id in zip(asked, users, strict=True)
        ]
        answers = self._ask(lambda model: _answered(model, users, questions))
        for index, (draw, found) in enumerate(zip(asked, answers, strict=True)):
            if isinstance(draw, Draw) and isinstance(found, Appraisal):
                holds = books[draw.user_id].book.holds
                answers[index] = what_if(
                    draw, found, standing_holds(self.store, found.as_of.account, holds)
                )
        return answers

    def _account(self, user_id: str, stored: bytes | None, may_be_new: bool) -> AccountAsOf:
        rules = self._calendar, self._priors, self.policy
        return account_as_of(self.store, user_id, stored, *rules, may_be_new)

    def _question(
        self, asked: Asked, user_id: str, stored: bytes | None
    ) -> Question | DuecastError:
        try:
            as_of = self._account(user_id, stored, may_be_new=not isinstance(asked, str))
            if isinstance(asked, str):
                return current_score(as_of)
            return appraisal(as_of, asked if isinstance(asked, Draw) else asked.proposal)
        except DuecastError as error:
            return error

    def _ask[Answer](self, question: Callable[[DelayPredictor], Answer]) -> Answer:
        """An answer takes several predictions. If a promotion falls between them, start again."""
        with suppress(_ModelChangedError):
            return question(_OneModel(self._predictor))
        return question(_OneModel(self._predictor))


def _answered(
    model: DelayPredictor, users: list[str], questions: Sequence[Question | DuecastError]
) -> list[Any]:
    sound, answers = (
        [each for each in questions if isinstance(each, Question)],
        list[Any](questions),
    )
    if not sound:
        return answers
    rows = [row for each in sound for row in each.rows]
    agings = [aging for each in sound for aging in each.agings]
    said, end = estimate(model, rows, agings, reasons=True), 0
    for index, each in enumerate(questions):
        if isinstance(each, Question):
            start, end = end, end + len(each.rows)
            assessments = [said.assess(users[index], agings[i], i, i) for i in range(start, end)]
            answers[index] = each.answer(assessments, said.delays.drawn[start:end], model.scorecard)
    return answers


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
    if store and model:
        from duecast.inference.local import LocalPredictor
        from duecast.models.torchscript import one_thread

        with (
            closing(SqliteReader(store)) as accounts,
            closing(SqliteDecisions(store.with_suffix(FILE_SUFFIX))) as decisions,
            one_thread(),  # once, not for each request
        ):
            yield Queries(accounts, LocalPredictor(model), decisions, settings)
    elif store or model:
        raise DuecastError("give --store and --model together, or neither for the real servers")
    else:
        from duecast.inference.promoted import PromotedModel

        with (
            closing(CassandraReader(settings)) as cassandra,
            closing(PromotedModel(settings, cassandra)) as serving,
        ):
            cassandra.check_zone()
            yield Queries(cassandra, serving, CassandraDecisions(cassandra), settings)
