from threading import Event

import pytest

from duecast.api.batcher import RequestBatcher
from duecast.queries.account_as_of import NoAccountError
from duecast.queries.answers import Draw
from tests.support.engine import FormulaPredictor
from tests.support.events import draw
from tests.support.queries import Served, late_payer


class Counting(FormulaPredictor):
    calls = 0

    def predict(self, batches):
        self.calls += len(batches)
        return super().predict(batches)


def test_questions_asked_together_share_a_call_and_get_their_own_answers(tmp_path):
    model = Counting()
    queries = Served(tmp_path, [*late_payer(), draw("a", 199, user="v")], predictor=model).queries
    asked, model.calls = Draw(user_id="u", amount=5, terms_days=9), 0
    new, missing, drawn, late = queries.answer_all(["v", "nobody", asked, "u"])
    assert model.calls == 1
    assert isinstance(missing, NoAccountError)
    alone = queries.score("v"), queries.what_if(asked).after, queries.score("u")
    for together, single in zip((new, drawn.after, late), alone, strict=True):
        assert (together.user_id, together.score) == (single.user_id, single.score)
        assert together.reasons == single.reasons


def test_the_batcher_takes_all_that_waited_and_outlives_a_failure():
    busy, free, rounds = Event(), Event(), []

    def answer_all(numbers):
        rounds.append(numbers)
        busy.set()
        free.wait(10)
        return [10 / number if number >= 0 else KeyError(number) for number in numbers]

    batcher = RequestBatcher(answer_all)
    failing = batcher.ask(0)
    busy.wait(10)
    half, cancelled, refused = batcher.ask(20), batcher.ask(1), batcher.ask(-1)
    cancelled.cancel()
    free.set()
    assert half.result(10) == 0.5
    assert isinstance(refused.exception(10), KeyError)
    with pytest.raises(ZeroDivisionError):
        failing.result(10)
    assert rounds == [[0], [20, -1]]
