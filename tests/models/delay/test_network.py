from dataclasses import replace
from math import exp, log, log1p

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from duecast.core.events import LATEST_TIME
from duecast.core.profile import CreditProfile
from duecast.core.tokenizer import Fact, delay_row
from duecast.core.tokens import Context, Token
from duecast.models.delay.encoders import AttentionBias
from duecast.models.delay.features import CandidateColumns, TokenColumns
from duecast.models.delay.heads import SPAN_ENDS, DistributionHead
from duecast.models.delay.info import DELAY
from duecast.models.delay.inputs import DRAWN, stack_delay_rows
from duecast.models.delay.network import DelayModel
from duecast.models.delay.variants import VARIANTS
from duecast.models.torchscript import export_script, load_script
from tests.models.delay.histories import row_with, rows_of_every_length, run
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay

CONFIGS = VARIANTS | {"three-layers": replace(VARIANTS["default"], layers=3)}
SMOOTH = [0, 1, 3, 4]  # the median is whole days, so rounding noise can move it by one


def random_model(config):
    torch.manual_seed(0)
    model = DelayModel(config).eval()
    with torch.no_grad():
        for parameter in model.head.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
        if config.target != "distribution":
            model.head.estimate.bias += 2
    return model


def assert_same(left, right):
    assert_allclose(left[..., SMOOTH], right[..., SMOOTH], rtol=2e-4, atol=1e-6)


@pytest.fixture(params=CONFIGS)
def model(request):
    return random_model(CONFIGS[request.param])


def test_the_curve_from_a_shared_history_equals_separate_passes(model):
    inputs = stack_delay_rows(rows_of_every_length())
    together = run(model, inputs)
    for index in range(DRAWN + 1):
        alone = inputs._replace(candidates=inputs.candidates[:, index : index + 1])
        assert_same(run(model, alone), together[:, index : index + 1])
    assert len(np.unique(together[..., 1])) > together[..., 1].size / 2


def test_padding_and_batch_mates_change_nothing(model):
    views = rows_of_every_length()
    alone = [run(model, stack_delay_rows([view])) for view in views]
    assert_same(np.concatenate(alone), run(model, stack_delay_rows(views)))


def test_torchscript_equals_eager_for_empty_padded_and_full_histories(model):
    script, views = load_script(export_script(model)), rows_of_every_length()
    for batch in (views[:1], views, views[-1:]):
        assert_same(run(script, stack_delay_rows(batch)), run(model, stack_delay_rows(batch)))


def test_extreme_inputs_give_values_in_range(model):
    last_day, book = UTC_CALENDAR.day(LATEST_TIME) - DAY_ZERO - 1, CreditProfile()
    views = [delay_row(book, 0)]
    for event in (
        draw("huge", -16_000, 10**15 - 1, terms=last_day + 16_000, limit=0),
        repay("huge", -15_999),
        draw("tiny", -15_000, 0.0001, terms=None, limit=10**15 - 1),
        draw("foreign", 0, currency="JPY"),
        draw("last", last_day, 10**15 - 1, terms=0, limit=None),
    ):
        [debt] = book.apply(event, UTC_CALENDAR)
        views.append(delay_row(book, book.local_us, debt))
    outputs = run(model, stack_delay_rows(views))
    assert (outputs >= 0).all()
    assert (outputs <= np.array([180, log1p(180), 180, 1, 1]) * 1.00001).all()


def test_a_token_is_encoded_without_sight_of_later_ones():
    model, encoded = random_model(CONFIGS["three-layers"]), []
    model.encoder.last.register_forward_pre_hook(lambda _, inputs: encoded.append(inputs[2]))
    inputs = stack_delay_rows([row_with(8)])
    run(model, inputs)
    inputs.tokens[0, 5, [Token.UTILIZATION, Token.DELAY]] = 0.95, 120
    run(model, inputs)
    moved = (encoded[0] - encoded[1]).abs().amax(2)[0] > 0
    assert moved.tolist() == [False] * 5 + [True] * 3


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        # -(u_j - u_t)^2 / (2 * 0.5^2) - 0.1 * (p_t - p_j), with u_t = 0.8 and p_t = 3
        ("paper", [-0.72 - 0.3, 0 - 0.2, -0.08 - 0.1]),
        ("utilization-only", [-0.72, 0, -0.08]),
        ("recency-only", [-0.3, -0.2, -0.1]),
        ("plain-transformer", [0, 0, 0]),
    ],
)
def test_the_bias_is_equation_6(variant, expected):
    bias = AttentionBias(VARIANTS[variant], places=2)
    bias.set_scales(sigma=torch.tensor(0.5), decay=torch.tensor(0.1))
    target = torch.tensor([[[0.8]], [[3.0]]])
    history = torch.tensor([[[0.2, 0.8, 1.0]], [[0.0, 1.0, 2.0]]])
    assert bias(target, history)[0, 0].tolist() == pytest.approx(expected, abs=1e-6)


def test_the_paper_model_sees_only_settled_utilization_and_delay():
    model, inputs = random_model(VARIANTS["paper"]), stack_delay_rows([row_with(6, unpaid=3)])
    before = run(model, inputs)
    inputs.tokens[0, 6:, 0] = 1
    inputs.tokens[0, :, 1:5] *= 2
    inputs.candidates[0, :, 1:] += 3
    assert_same(run(model, inputs), before)


def summary_of(hazards):
    head = DistributionHead(VARIANTS["default"]).eval()
    chances = torch.tensor([hazards.get(end, 0.0) for end in SPAN_ENDS])
    head.base.data = chances.logit().clamp(-40, 40)
    return head(torch.zeros(1, 1, VARIANTS["default"].width))[0, 0].tolist()


def test_mean_days_is_the_true_mean_of_the_distribution():
    # 90% on time and 10% never: inverting the mean log would give 0.7 days.
    mean_days, mean_log, *rest = summary_of({-4: 0.5, 0: 0.8})
    assert [mean_days, mean_log, *rest] == pytest.approx([18, 0.1 * log(181), 0, 0.1, 0.1], 1e-5)
    assert exp(mean_log) - 1 < 1


@pytest.mark.parametrize(
    ("hazards", "median", "late_5", "late_30"),
    [({0: 0.4, 2: 1}, 2, 0, 0), ({5: 0.25, 30: 1}, 24, 0.75, 0), ({0: 0.3}, 180, 0.7, 0.7)],
)
def test_the_median_and_the_chances_come_from_the_distribution(hazards, median, late_5, late_30):
    assert summary_of(hazards)[2:] == pytest.approx([median, late_5, late_30], abs=1e-5)


def test_the_models_column_names_are_the_tokenizers():
    assert list(TokenColumns._fields) == DELAY.layout["tokens"]
    assert list(CandidateColumns._fields) == DELAY.layout["candidates"]
    assert [column.name for column in Context] == [fact.name for fact in Fact][: len(Context)]
