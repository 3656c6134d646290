import json

import pytest
import torch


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

    def make(digit):
        folder = tmp_path_factory.mktemp("model")
        torch.jit.script(Tiny(float(digit))).save(folder / "model.pt")
        (folder / "config.json").write_text(json.dumps({"model_version": str(digit) * 12}))
        return folder

    return make
