"""Serves any TorchScript module on Triton's Python backend. Only Triton imports this file.

The config's inputs, in order, are the arguments of `forward`; its outputs are the results.
"""

import gc
import json
from pathlib import Path
from typing import Any

import torch
import triton_python_backend_utils as triton
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        self.input_names = [tensor["name"] for tensor in config["input"]]
        self.output_names = [tensor["name"] for tensor in config["output"]]
        torch.set_num_threads(1)
        path = Path(args["model_repository"], args["model_version"], "model.pt")
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.forward = torch.jit.freeze(torch.jit.load(path, self.device).eval()).forward
        print(f"{args['model_name']}: serving on {self.device}", flush=True)
        gc.freeze()  # A full collection over torch's objects would stall a request.

    def execute(self, requests: list[Any]) -> list[Any]:
        # The optimizing executor stalls to recompile when shapes change.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        # DLPack both ways: this backend was built for numpy 1 and loses numpy 2's arrays.
        inputs = (triton.get_input_tensor_by_name(request, name) for name in self.input_names)
        result = self.forward(
            *(from_dlpack(tensor.to_dlpack()).to(self.device) for tensor in inputs)
        )
        outputs = result if isinstance(result, tuple) else (result,)
        return triton.InferenceResponse(
            [
                triton.Tensor.from_dlpack(name, to_dlpack(output.cpu().contiguous()))
                for name, output in zip(self.output_names, outputs, strict=True)
            ]
        )
