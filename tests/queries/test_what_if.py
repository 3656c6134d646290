from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duecast.core.tokens import DelayOutput
from duecast.inference.local import LocalPredictor
from duecast.queries.answers import Draw
from duecast.queries.what_if import largest_under
from duecast.schemas.records import Transaction
from tests.support.engine import FormulaPredictor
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


class Steep(FormulaPredictor):
    """Lateness by utilization and amount together; twice as likely over 5 days as over 30."""

    def _predict(self, batch):
        delays = super()._predict(batch)
        chance = batch.candidates[:, :, 0] / 4 + batch.candidates[:, :, 1] / 20_000
        delays[:, :, DelayOutput.P_LATE_30] = chance
        delays[:, :, DelayOutput.P_LATE_5] = 2 * chance
        return delays


@pytest.mark.parametrize("limit", [None, 2000])
@pytest.mark.parametrize(("currency", "days"), [("EUR", 30), ("EUR", 5), ("USD", 30)])
def test_the_largest_amount_is_just_under_the_bound(tmp_path, limit, currency, days):
    events = [draw("a", 190, 800, limit=limit), draw("b", 191, 500, limit=limit, currency="USD")]
    queries = Served(tmp_path, events, predictor=Steep()).queries

    def ask(amount, **more):
        terms = {"terms_days": 30, "currency": currency, "late_days": days}
        return queries.what_if(Draw(user_id="u", amount=amount, **terms, **more))

    largest = ask(5000, max_p_late=0.1).largest_amount
    assert largest.limited_by == "risk"
    at, above = (ask(largest.amount + more).predicted_delay for more in (0, 3))
    assert getattr(at, f"p_late_{days}") < 0.1 < getattr(above, f"p_late_{days}")

    roomy = ask(900, max_p_late=0.99).largest_amount
    expected = (2000, "credit_limit") if limit else (900, "search_range")
    assert (roomy.amount, roomy.limited_by) == expected
    assert ask(900, max_p_late=0.99, credit_limit=0).largest_amount.amount == 0


@given(st.floats(1, 9000), st.floats(0.15, 1), st.floats(0.01, 0.5), st.floats(0.01, 0.6))
def test_every_smaller_amount_keeps_under_the_bound(peak_at, width, height, bound):
    def chance(amounts):
        return 0.05 + height * np.exp(-((np.log(amounts / peak_at) / width) ** 2))

    largest = float(largest_under(chance, bound, Decimal(10_000)))
    amounts = np.geomspace(0.01, 10_000, 50_000)
    assert (chance(amounts[amounts <= largest]) < bound).all()
    if bound > 0.05 + 2 * height:
        assert largest == 10_000
