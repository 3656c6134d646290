import json

import pytest
import torch

from duecast.models.delay.info import DELAY
from duecast.models.delay.variants import VARIANTS
from duecast.models.folder import write_folder
from duecast.models.torchscript import export_script


class Tiny(torch.nn.Module):
    """Has the delay model's signature and uses every input."""

    def __init__(self, scale: float):
        super().__init__()
        self.scale = scale

    def forward(self, tokens, lengths, context, candidates):
        offset = tokens.sum((1, 2)) + lengths[:, 0] + context.sum(1)
        return (candidates * self.scale + offset[:, None, None]).transpose(1, 2)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Makes a model folder whose version is the given digit, twelve times."""

    def make(digit, script=None):
        folder = tmp_path_factory.mktemp("model")
        script = script or export_script(Tiny(float(digit)))
        write_folder(folder, DELAY, script, b"", {}, config=VARIANTS["default"])
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"model_version": str(digit) * 12}))
        return folder

    return make
