"""The predictor that calls Triton over gRPC. Loads no torch."""

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import tritonclient.grpc as triton
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from duecast.config import Settings, revealed
from duecast.errors import DuecastError, UnavailableError
from duecast.inference.pointer import Facts
from duecast.models.delay.info import DELAY
from duecast.models.folder import FORMAT
from duecast.models.kind import (
    INFO_PARAMETER,
    LAYOUT_PARAMETER,
    SCORECARD_PARAMETER,
    Floats,
    Inputs,
    ModelInfo,
    ModelKind,
)
from duecast.models.score.scorecard import Scorecard, prior_scorecard


class TritonClient:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.triton_url
        self._options = {
            "headers": revealed(settings.triton_headers) or None,
            "client_timeout": settings.timeout_seconds,
        }
        self._client = triton.InferenceServerClient(
            settings.triton_url,
            ssl=settings.triton_tls_ca is not None,
            root_certificates=_name(settings.triton_tls_ca),
            certificate_chain=_name(settings.triton_tls_cert),
            private_key=_name(settings.triton_tls_key),
            channel_args=[
                ("grpc.max_send_message_length", triton.MAX_GRPC_MESSAGE_SIZE),
                ("grpc.max_receive_message_length", triton.MAX_GRPC_MESSAGE_SIZE),
                # Else a new client inherits the old one's back-off, up to two minutes.
                ("grpc.use_local_subchannel_pool", 1),
            ],
        )

    def ready_models(self) -> list[str]:
        with self._outages():
            index = self._client.get_model_repository_index(**self._options)
        return sorted({model.name for model in index.models if model.state == "READY"})

    def known_models(self) -> list[str]:
        """All in its repository, loaded or not."""
        with self._outages():
            index = self._client.get_model_repository_index(**self._options)
        return sorted({model.name for model in index.models})

    def parameters(self, name: str) -> dict[str, str]:
        with self._outages():
            config = self._client.get_model_config(name, **self._options).config
        return {key: value.string_value for key, value in config.parameters.items()}

    def unload(self, name: str) -> None:
        with self._outages():
            self._client.unload_model(name, **self._options)

    def load(self, name: str) -> None:
        with self._outages():
            self._client.load_model(name, **self._options | {"client_timeout": 120})

    def infer(
        self, name: str, requests: Sequence[Mapping[str, NDArray[Any]]], output: str
    ) -> list[Floats]:
        """All requests are in flight together, so that Triton never waits for the next."""
        with self._outages():
            if len(requests) == 1:
                results = [self._client.infer(name, _tensors(requests[0]), **self._options)]
            else:
                results = [sent.result() for sent in [self._send(name, each) for each in requests]]
        return [result.as_numpy(output) for result in results]

    def close(self) -> None:
        self._client.close()

    def _send(self, name: str, arrays: Mapping[str, NDArray[Any]]) -> Future[Any]:
        sent: Future[Any] = Future()

        def finish(result: Any, error: Exception | None) -> None:
            sent.set_exception(error) if error else sent.set_result(result)

        self._client.async_infer(name, _tensors(arrays), finish, **self._options)
        return sent

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            raise UnavailableError(f"Triton at {self._url} failed: {error.message()}") from None


class TritonPredictor:
    def __init__(
        self, client: TritonClient, model_version: str | None = None, kind: ModelKind[Any] = DELAY
    ) -> None:
        """With no version, the one model of its kind that Triton serves."""
        served = kind.versions_in(client.ready_models())
        if model_version is None and len(served) > 1:
            raise DuecastError(
                "Triton serves several models: pick one with `duecast model promote`"
            )
        if not served or (model_version and model_version not in served):
            raise UnavailableError(
                f"Triton does not serve the {kind.name} model {model_version or 'yet'}"
            )
        self._client, self._kind = client, kind
        self.model_version = model_version or served.pop()
        self._parameters = client.parameters(name := kind.triton_name(self.model_version))
        if self._parameters.get(LAYOUT_PARAMETER, kind.layout_digest) != kind.layout_digest:
            raise DuecastError(f"{name} takes other inputs than this version of duecast gives")

    @cached_property
    def scorecard(self) -> Scorecard:
        text = self._parameters.get(SCORECARD_PARAMETER)
        return Scorecard.from_text(text) if text else prior_scorecard()

    def predict(self, batches: Sequence[Inputs]) -> list[Floats]:
        kind = self._kind
        requests = [dict(zip(kind.input_names, batch, strict=True)) for batch in batches]
        return self._client.infer(kind.triton_name(self.model_version), requests, kind.output_name)


def served_info[Info: ModelInfo](
    store: Facts, client: TritonClient, kind: ModelKind[Info], version: str
) -> Info:
    """Its config.json: from Triton or, if 0.1.0 put it there, as its promotion stored it."""
    packed = client.parameters(name := kind.triton_name(version)).get(INFO_PARAMETER)
    if not (text := b64decode(packed) if packed else store.fact(name)):
        raise DuecastError(f"workers need the config.json of {name}: promote its folder")
    info = msgspec.json.decode(text, type=kind.info_type)
    if info.format > FORMAT or info.layout != kind.layout:
        raise DuecastError(f"{name} takes other inputs than this version of duecast gives")
    return info


def _tensors(arrays: Mapping[str, NDArray[Any]]) -> list[Any]:
    tensors = []
    for name, array in arrays.items():
        tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        tensor.set_data_from_numpy(array)
        tensors.append(tensor)
    return tensors


def _name(path: Path | None) -> str | None:
    return str(path) if path else None
