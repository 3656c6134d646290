import re
from decimal import Decimal
from functools import reduce

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from duecast.errors import DuecastError
from duecast.inference.local import LocalPredictor
from duecast.inference.repository import add_to_repository
from duecast.ledger.simulate_payments import simulate_payments
from duecast.models.delay.info import DELAY
from duecast.models.folder import read_info
from duecast.models.fraud.examples import choose_fields, replay, report_of, transactions_of
from duecast.models.fraud.finetune import in_batches
from duecast.models.fraud.info import FRAUD
from duecast.models.fraud.inputs import fraud_row, stack_fraud_rows
from duecast.models.fraud.reports import ReportIndex
from duecast.models.fraud.train import labelled, train_fraud_model
from duecast.models.fraud.window import add_payment
from tests.support.fraud import FIELDS, LABEL_DELAY, at, payment, quick_plan, report


@pytest.fixture(scope="module")
def predictor(fraud_model):
    return LocalPredictor(fraud_model, FRAUD)


@pytest.fixture(scope="module")
def payments():
    return simulate_payments(200, days=40, seed=2)


@pytest.fixture(scope="module")
def views(payments):
    return list(replay(payments, FIELDS, np.ones(len(payments), bool), LABEL_DELAY))


def scores_of(predictor, views):
    return predictor.predict([stack_fraud_rows(views)])[0][:, 0]


def test_it_ranks_other_payments_and_is_calibrated(predictor, payments, views):
    scores, is_fraud = in_batches(predictor.model, views)[:, 0], payments["is_fraud"].to_numpy()
    assert average_precision_score(is_fraud, scores) > 10 * is_fraud.mean()
    assert scores.mean() == pytest.approx(is_fraud.mean(), rel=0.5)


def test_no_later_payment_or_report_changes_an_earlier_score(predictor, payments, views):
    """A worker that has already read everything scores as the replay did, which had not."""
    transactions = list(transactions_of(payments, FIELDS))
    windows, index = {}, ReportIndex(FIELDS)
    for transaction, is_fraud in zip(transactions[::-1], payments["is_fraud"][::-1], strict=True):
        user = transaction.user_id
        windows[user] = add_payment(windows.get(user, b""), transaction)
        if is_fraud:
            index.add(report_of(transaction, LABEL_DELAY))
    in_hindsight = [fraud_row(windows[each.user_id], each, index) for each in transactions[::5]]
    assert sum(view.reports.any() for view in in_hindsight) > 100
    assert np.array_equal(scores_of(predictor, in_hindsight), scores_of(predictor, views[::5]))


def test_a_score_does_not_depend_on_its_batch(predictor, views):
    some = views[::400]
    alone = [scores_of(predictor, [view])[0] for view in some]
    assert scores_of(predictor, some) == pytest.approx(alone, rel=1e-4)


def test_reports_at_its_terminal_raise_a_newcomer_s_risk(predictor):
    index, scored = ReportIndex(FIELDS), payment(0, day=9, amount=30, device="d", terminal="a")
    unreported = fraud_row(b"", scored, index)
    for number in range(1, 5):
        index.add(report(number, day=8, user=f"other{number}", terminal="a"))
    low, high = scores_of(predictor, [unreported, fraud_row(b"", scored, index)])
    assert high > 3 * low > 0


@pytest.mark.parametrize("amount", ["0.0001", "999999999999999"])
def test_extreme_payments_get_a_probability(predictor, amount):
    window = reduce(add_payment, (payment(n, -n * 40, Decimal(amount)) for n in range(300)), b"")
    view = fraud_row(window, payment(999, 20_000, Decimal(amount)), ReportIndex(FIELDS))
    assert 0 <= scores_of(predictor, [view])[0] <= 1


def test_labels_not_yet_reported_do_not_change_the_model(tmp_path):
    """Also with no attributes, and the same seed gives the same model."""
    payments, plan = simulate_payments(150, days=16, seed=4), quick_plan(until=at(12), fields=())
    flipped = payments.with_columns(
        pl.col("is_fraud") ^ (pl.col("created_at") >= at(12) - LABEL_DELAY)
    )
    first = train_fraud_model(payments, plan, tmp_path / "first")
    assert (
        train_fraud_model(flipped, plan, tmp_path / "second").model_version == first.model_version
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"is_fraud": False}, "only 0 frauds"),
        ({"is_fraud": True}, "honest payments"),
        ({"is_fraud": pl.lit(None, pl.Boolean)}, "column of labels"),
        ({"device": pl.when("is_fraud").then("device")}, "'device' gives the label away"),
        ({"currency": pl.when("is_fraud").then(pl.lit("USD")).otherwise("currency")}, "USD, XXX"),
    ],
)
def test_unusable_payments_are_refused(payments, change, message):
    with pytest.raises(DuecastError, match=message):
        labelled(payments.with_columns(**change), quick_plan())


def test_attributes_beyond_five_must_be_chosen(payments):
    wide = payments.with_columns(**dict.fromkeys("abcd", pl.lit("x")))
    assert choose_fields(wide, ["terminal", "a"]) == ("a", "terminal")
    with pytest.raises(DuecastError, match="at most 5"):
        choose_fields(wide)
    with pytest.raises(DuecastError, match="no attribute 'e'"):
        choose_fields(wide, ["e"])


@pytest.mark.parametrize("backend", ["python", "libtorch"])
def test_triton_gets_it_under_its_own_name_and_inputs(fraud_model, tmp_path, backend):
    name = add_to_repository(fraud_model, tmp_path, backend)
    assert name == f"fraud-{read_info(fraud_model, FRAUD).model_version}"
    config = (tmp_path / name / "config.pbtxt").read_text()
    assert re.findall(r'name: "(\w+)"', config) == [*FRAUD.input_names, FRAUD.output_name]


def test_it_is_not_taken_for_a_delay_model(fraud_model):
    with pytest.raises(DuecastError, match="holds a fraud model"):
        read_info(fraud_model, DELAY)
