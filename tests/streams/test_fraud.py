"""Fraud scoring in the worker, on the real servers."""

from contextlib import closing

import numpy as np
import pytest

from duecast.inference.local import LocalPredictor
from duecast.ledger.simulate_payments import simulate_payments
from duecast.models.fraud.examples import replay, report_of, transactions_of
from duecast.models.fraud.info import FRAUD
from duecast.models.fraud.inputs import stack_fraud_rows
from duecast.state.cassandra import CassandraStore
from duecast.streams.admin import erase_user
from duecast.streams.fraud_model import PromotedFraudModel
from tests.support.fraud import FIELDS, LABEL_DELAY, payment, report
from tests.support.servers import wait_for

pytestmark = pytest.mark.servers


def promote(deployment, servers, model):
    deployment.run("model", "promote", model, "--repository", servers.model_repository)


def test_the_stream_gives_the_backtests_scores_and_holds_the_budget(
    deployment, servers, fraud_model
):
    table = simulate_payments(250, days=50, seed=2)
    payments = list(transactions_of(table, FIELDS))
    frauds = [each for each, is_fraud in zip(payments, table["is_fraud"], strict=True) if is_fraud]
    deployment.publish([report_of(each, LABEL_DELAY) for each in frauds])
    deployment.publish(payments[:1000])
    deployment.drain()  # with no fraud model yet: these payments must still count as history
    deployment.publish(payments[1000:])
    promote(deployment, servers, fraud_model)
    deployment.drain(fraud_budget=0.05)

    scores = {u["transaction_id"]: u["fraud_score"] for u in deployment.read("score-updated")}
    assert {scores[each.transaction_id] for each in payments[:1000]} == {None}
    rows = list(replay(table, FIELDS, np.ones(len(table), bool), LABEL_DELAY))[1000:]
    [expected] = LocalPredictor(fraud_model, FRAUD).predict([stack_fraud_rows(rows)])
    streamed = [scores[each.transaction_id] for each in payments[1000:]]
    assert streamed == pytest.approx(expected[:, 0].tolist(), abs=1e-4)

    warned = {w["transaction_id"] for w in deployment.read("early-warning") if w["kind"] == "fraud"}
    assert len(warned) / len(streamed) == pytest.approx(0.05, rel=0.2)
    assert min(scores[name] for name in warned) > sorted(streamed)[len(streamed) // 2]


def test_promotion_reports_and_rollback_under_a_running_worker(deployment, servers, fraud_model):
    numbers = iter(range(1000))

    def next_fraud_score():
        drawn = payment(next(numbers), terminal="a")
        deployment.publish([drawn])
        [update] = wait_for(
            lambda: [
                u
                for u in deployment.read("score-updated")
                if u["transaction_id"] == drawn.transaction_id
            ]
        )
        return update if update["fraud_score"] is not None else None

    deployment.start_worker()
    assert next_fraud_score() is None
    promote(deployment, servers, fraud_model)
    scored = wait_for(next_fraud_score)

    deployment.publish([report(scored["transaction_id"][1:], 1, terminal="a"), report("never", 1)])
    outcomes = wait_for(
        lambda: (
            len(
                found := [
                    o for o in deployment.read("retraining-outcomes") if o["outcome"] == "fraud"
                ]
            )
            == 2
            and found
        )
    )
    assert [(o["fraud_score"], o["amount"]) for o in outcomes] == [
        (scored["fraud_score"], 10),
        (None, None),
    ]

    assert "No fraud model" in deployment.run("model", "rollback", "--fraud").stdout
    wait_for(lambda: next_fraud_score() is None)


def test_an_erased_users_reports_leave_every_worker(deployment, servers, fraud_model):
    deployment.publish([payment(1, user="gone"), report(1, user="gone"), report(2, user="kept")])
    deployment.drain()
    promote(deployment, servers, fraud_model)
    with closing(CassandraStore(deployment.settings)) as store:
        with closing(PromotedFraudModel(deployment.settings, store)) as running:
            assert len(running.scorer().reports) == 2
            erase_user(deployment.settings, "gone")
            wait_for(lambda: len(running.scorer().reports) == 1)
        with closing(PromotedFraudModel(deployment.settings, store)) as started:
            assert len(started.scorer().reports) == 1
