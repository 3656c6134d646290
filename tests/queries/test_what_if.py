import pytest

from duecast.inference.local import LocalPredictor
from duecast.queries.answers import Draw
from duecast.schemas.records import Transaction
from tests.support.decisions import perfect_payer
from tests.support.events import draw
from tests.support.queries import Served, late_payer, stream


@pytest.mark.parametrize(
    ("asked", "currency", "limit"),
    [
        ({"user_id": "u"}, "EUR", 1000),
        ({"user_id": "u", "credit_limit": 300}, "EUR", 300),
        ({"user_id": "u", "currency": "usd"}, "USD", None),
        ({"user_id": "newcomer"}, "XXX", None),
    ],
)
def test_it_is_what_the_stream_says_of_the_real_draw(tmp_path, small_model, asked, currency, limit):
    model = LocalPredictor(small_model)
    served = Served(tmp_path, late_payer(), predictor=model)
    stored = served.path.read_bytes()
    answer = served.queries.what_if(Draw(amount="250.50", terms_days=45, **asked))
    assert (answer.currency, answer.credit_limit) == (currency, limit)
    assert (answer.due_at - answer.created_at).days == 45
    assert answer.score_before == (served.updates[-1]["score"] if answer.user_id == "u" else None)
    assert served.path.read_bytes() == stored

    terms = (answer.amount, currency, answer.due_at, answer.credit_limit)
    real = Transaction("real", answer.user_id, answer.created_at, *terms).to_event()
    update = stream([*late_payer(), real], 200, model)[-1]
    assert (update["transaction_id"], update["score"]) == ("real", answer.after.score)
    assert update["open_amount"] == answer.after.open_amount
    for name, value in answer.predicted_delay:
        assert value == pytest.approx(update["predicted_delay"][name], abs=1e-4)


def test_the_largest_amount_is_what_is_available(tmp_path):
    events = [
        *perfect_payer(),
        draw("open", 199, 300, limit=10_000),
        draw("lost", 0, user="defaulter"),
    ]
    queries = Served(tmp_path, events).queries

    def largest(user="u", **more):
        found = queries.what_if(Draw(user_id=user, amount=50, terms_days=30, **more)).largest_amount
        return found.amount, found.limited_by

    assert largest(max_p_late=0.001) == (queries.score("u").recommended_limit - 300, "risk")
    assert largest()[0] >= 700
    assert largest(credit_limit=500) == (200, "credit_limit")
    assert largest(credit_limit=0)[0] == largest("defaulter")[0] == 0
