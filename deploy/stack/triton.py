"""NVIDIA's Triton with its Python backend. It listens for gRPC only."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from tritonclient.grpc import InferenceServerClient, InferenceServerException

from duecast.deploy.stack.downloads import triton_wheel
from duecast.deploy.stack.options import HOST
from duecast.deploy.stack.server import Server
from duecast.errors import DuecastError
from duecast.inference.repository import add_to_repository
from duecast.models.delay.info import DELAY

# Small enough for two models in a container's 64 MiB of /dev/shm; it grows on demand.
SHARED_MEMORY_STEP_BYTES = 8 << 20


class Triton(Server):
    name = "Triton"
    uses_gpu = False

    @property
    def repository(self) -> Path:
        return self.folder / "models"

    def client(self) -> InferenceServerClient:
        return InferenceServerClient(
            f"{HOST}:{self.ports.triton}",
            ssl=bool(self.tls),
            root_certificates=self.tls and str(self.tls.certificate),
        )

    def serve(self, model: Path) -> str:
        """Load a model into the running server."""
        name = add_to_repository(model, self.repository, "python")
        with self.client() as client:
            try:
                if not client.is_model_ready(name, client_timeout=30):
                    client.load_model(name, client_timeout=240)
            except InferenceServerException as error:
                shutil.rmtree(self.repository / name)  # Or it would fail every later start.
                cause = error.message().splitlines()[0]
                raise DuecastError(
                    f"Triton could not load {model} ({cause}): see {self.log}."
                ) from error
        return name

    def retire_all_but(self, versions: set[str]) -> None:
        kept = {self.repository / DELAY.triton_name(version) for version in versions}
        with self.client() as client:
            for retired in set(self.repository.glob(DELAY.triton_name("*"))) - kept:
                client.unload_model(retired.name, client_timeout=30)
                shutil.rmtree(retired)

    def stop(self, grace_s: float = 30) -> None:
        super().stop(grace_s)
        self._free_shared_memory()

    def shared_memory(self) -> list[Path]:
        return list(Path("/dev/shm").glob(f"{self._shared_memory_prefix()}*"))

    def _free_shared_memory(self) -> None:
        """A killed Triton leaves its regions behind."""
        for region in self.shared_memory():
            region.unlink(missing_ok=True)

    def _shared_memory_prefix(self) -> str:
        return f"duecast_{hashlib.sha256(bytes(self.folder)).hexdigest()[:12]}_"

    def _own_ports(self) -> list[int]:
        return [self.ports.triton]

    def _prepare(self) -> list[str]:
        self._free_shared_memory()
        self.repository.mkdir(exist_ok=True)
        server = triton_wheel() / "pytriton/tritonserver"
        backends = self.folder / "backends"
        backends.unlink(missing_ok=True)
        backends.symlink_to(server / "backends")
        self._check_libraries(backends / "python/triton_python_backend_stub")
        models = [config.parent.name for config in self.repository.glob("*/config.pbtxt")]
        command = [
            str(server / "bin/tritonserver"),
            # Relative, because Triton hands these paths to a shell without quoting them.
            f"--backend-directory={backends.name}",
            f"--model-repository={self.repository.name}",
            "--model-control-mode=explicit",
            "--strict-readiness=false",  # Or one refused model leaves the server unready for good.
            "--exit-on-error=false",
            *(f"--load-model={name}" for name in models),
            "--disable-auto-complete-config",  # It would import torch a second time.
            f"--grpc-address={HOST}",
            f"--grpc-port={self.ports.triton}",
            "--allow-http=false",
            "--allow-metrics=false",
            "--pinned-memory-pool-byte-size=0",
            "--exit-timeout-secs=5",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory_prefix()}",
            f"--backend-config=python,shm-default-byte-size={SHARED_MEMORY_STEP_BYTES}",
            f"--backend-config=python,shm-growth-byte-size={SHARED_MEMORY_STEP_BYTES}",
        ]
        if self.tls:
            command += [
                "--grpc-use-ssl=true",
                f"--grpc-server-cert={self.tls.certificate.absolute()}",
                f"--grpc-server-key={self.tls.key.absolute()}",
            ]
        return command

    def _check_libraries(self, stub: Path) -> None:
        """Triton waits for ever on a Python process that could not be linked."""
        result = subprocess.run(stub, env=os.environ | self._environment(), capture_output=True)
        if result.returncode == 127:
            missing = result.stderr.decode().partition(": ")[2].strip()
            raise DuecastError(
                f"Triton needs Python's shared library ({missing}): install it "
                "(Debian, Ubuntu: the `libpython` package of that version)."
            )

    def _environment(self) -> dict[str, str]:
        # The backend embeds libpython, and finds torch through the first python on PATH.
        def prepend(variable: str, *folders: object) -> str:
            return os.pathsep.join(map(str, filter(None, [*folders, os.environ.get(variable)])))

        libraries = triton_wheel() / "nvidia_pytriton.libs", triton_wheel() / "libpython"
        return {
            "PATH": prepend("PATH", triton_wheel() / "python/bin"),
            "LD_LIBRARY_PATH": prepend("LD_LIBRARY_PATH", *libraries),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            **({} if self.uses_gpu else {"CUDA_VISIBLE_DEVICES": ""}),
            # Keeps freed tensors on the heap: mapping them anew costs page faults on every call.
            "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
            "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
        }

    def _answers(self) -> bool:
        with self.client() as client:
            try:
                return bool(client.is_server_ready(client_timeout=2))
            except InferenceServerException:
                return False
