"""Appendix B of the paper, on a model trained on a simulated book."""

from itertools import pairwise

import numpy as np
import pytest

from duecast.core.tokenizer import delay_row
from duecast.core.trust_scf import score_of
from duecast.engine.estimates import predict_delays
from duecast.inference.local import LocalPredictor
from duecast.models.delay.inputs import stack_delay_rows
from tests.models.delay.histories import profile_of, rows_of_every_length

GOOD, BAD, GOOD_SMALL, BAD_LARGE, GOOD_LARGE = (0.5, 0), (0.5, 35), (0.1, 0), (0.8, 35), (0.8, 0)


@pytest.fixture(scope="module")
def predictor(model_folder):
    return LocalPredictor(model_folder)


def scores(predictor, first, then):
    """After five transactions of one kind, and after 2, 4 and 8 more of another."""
    books = [profile_of([first] * 5 + [then] * count) for count in (0, 2, 4, 8)]
    views = [delay_row(book, book.local_us) for book in books]
    return [score_of(risk) for risk in predict_delays(predictor, views).curve_risk]


def test_the_score_recovers_with_good_behaviour(predictor):
    path = scores(predictor, BAD, GOOD)
    assert path[0] < path[2] < path[3]
    assert path[3] > path[0] + 200


def test_the_score_declines_with_bad_behaviour(predictor):
    path = scores(predictor, GOOD, BAD)
    assert all(later < earlier for earlier, later in pairwise(path[:3]))
    assert path[3] < path[0] - 200


def test_the_score_recovers_more_at_the_bad_transactions_utilization(predictor):
    alike, unlike = (scores(predictor, BAD_LARGE, good) for good in (GOOD_LARGE, GOOD_SMALL))
    assert alike[2] > unlike[2] + 30
    assert alike[3] > unlike[3] + 30


def test_few_nodes_give_nearly_the_whole_integral(predictor):
    views = rows_of_every_length()
    nodes, weights = np.polynomial.legendre.leggauss(64)
    curves = predictor.predict([stack_delay_rows(views, (nodes + 1) / 2)])[0][:, :64, 0]
    for exact, risk in zip(
        curves @ weights / 2 / 180, predict_delays(predictor, views).curve_risk, strict=True
    ):
        assert abs(score_of(exact) - score_of(risk)) <= 1
