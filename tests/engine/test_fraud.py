"""What the worker's fraud scorer shows the model."""

from msgspec.structs import replace

from duecast.engine import fraud
from duecast.engine.fraud import FraudScorer
from duecast.inference.local import LocalPredictor
from duecast.models.fraud.info import FRAUD
from tests.support.engine import Harness
from tests.support.fraud import payment, report


def scoring(model, reports=(), currency=None):
    run, predictor = Harness(), LocalPredictor(model, FRAUD)
    info = replace(predictor.info, currency=currency)
    run.engine.fraud = FraudScorer(info, predictor, 0.01, lambda: reports)
    return run


def fraud_scores(run):
    return {u["transaction_id"]: u["fraud_score"] for u in run.scores if u["transaction_id"]}


def test_a_payment_in_another_currency_gets_no_score_and_sways_none(fraud_model):
    own = [payment(number, number) for number in (1, 3)]
    plain, mixed = (scoring(fraud_model, currency=own[0].currency) for _ in range(2))
    plain.send(*own)
    mixed.send(*(replace(payment(n, n, 900_000), currency="JPY") for n in (0, 2)), *own)
    assert None not in fraud_scores(plain).values()
    assert fraud_scores(mixed) == fraud_scores(plain) | {"t0": None, "t2": None}


def test_reports_expire_and_come_back_for_a_backfill(fraud_model, monkeypatch):
    monkeypatch.setattr(fraud, "PAYMENTS_PER_EXPIRY", 2)
    reports = [report(0, 1, user="thief", terminal="a")]
    fresh, aged = scoring(fraud_model, reports), scoring(fraud_model, reports)
    aged.send(*(payment(n, 200 + n, user="other") for n in (1, 2)))
    assert len(aged.engine.fraud.reports) == 0
    for run in (fresh, aged):
        run.send(payment(9, 2, terminal="a"))
    assert fraud_scores(aged)["t9"] == fraud_scores(fresh)["t9"]
