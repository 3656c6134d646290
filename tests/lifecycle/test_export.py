import numpy as np
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from duecast.core.score import score_of
from duecast.core.view import stack_views
from duecast.engine.estimates import estimate
from duecast.inference.export import load_script
from duecast.inference.local import LocalPredictor
from duecast.inference.triton import INPUT_NAMES
from duecast.lifecycle.export import export_model
from tests.model.histories import views_of_every_length


def test_half_precision_stays_within_a_score_point(model_folder, tmp_path):
    name = export_model(model_folder, tmp_path, "libtorch-fp16")
    full, half = LocalPredictor(model_folder), LocalPredictor(model_folder)
    half._model = load_script((tmp_path / name / "1/model.pt").read_bytes())
    risks = [estimate(each, views_of_every_length()).curve_risk for each in (full, half)]
    assert risks[0] != risks[1]
    assert np.abs(np.diff([list(map(score_of, each)) for each in risks], axis=0)).max() <= 1


def test_the_warm_up_has_the_shapes_of_a_full_history(model_folder, tmp_path):
    name = export_model(model_folder, tmp_path, "libtorch")
    config = text_format.Parse((tmp_path / name / "config.pbtxt").read_text(), ModelConfig())
    shapes = [tuple(config.model_warmup[0].inputs[name].dims) for name in INPUT_NAMES]
    assert shapes == [array.shape[1:] for array in stack_views(views_of_every_length())]
