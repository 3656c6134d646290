import numpy as np
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from duecast.core.trust_scf import score_of
from duecast.engine.estimates import predict_delays
from duecast.inference.local import LocalPredictor
from duecast.inference.repository import add_to_repository
from duecast.models.delay.info import DELAY
from duecast.models.delay.inputs import stack_delay_rows
from duecast.models.torchscript import load_script
from tests.models.delay.histories import rows_of_every_length


def test_half_precision_stays_within_a_score_point(model_folder, tmp_path):
    name = add_to_repository(model_folder, tmp_path, "libtorch-fp16")
    full, half = LocalPredictor(model_folder), LocalPredictor(model_folder)
    half.model = load_script((tmp_path / name / "1/model.pt").read_bytes())
    risks = [predict_delays(each, rows_of_every_length()).curve_risk for each in (full, half)]
    assert risks[0] != risks[1]
    assert np.abs(np.diff([list(map(score_of, each)) for each in risks], axis=0)).max() <= 1


def test_the_warm_up_has_the_shapes_of_a_full_history(model_folder, tmp_path):
    name = add_to_repository(model_folder, tmp_path, "libtorch")
    config = text_format.Parse((tmp_path / name / "config.pbtxt").read_text(), ModelConfig())
    shapes = [tuple(config.model_warmup[0].inputs[name].dims) for name in DELAY.input_names]
    assert shapes == [array.shape[1:] for array in stack_delay_rows(rows_of_every_length())]
