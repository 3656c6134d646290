"""Fetches the servers into the cache, once: Apache's jars by Maven, Triton from NVIDIA's wheel."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from duecast.deploy.stack.lock import locked
from duecast.deploy.stack.options import cache_folder
from duecast.errors import DuecastError

TRITON_VERSION = "0.7.0"
TRITON_PYTHONS = ">=3.11,<3.14"  # NVIDIA builds its Python backend for none newer
# Cassandra 5 sets a security policy as it starts, which Java 25 refuses.
JAVA_VERSIONS = {"kafka": 25, "cassandra": 17}
INSTALLED_JVMS = Path("/usr/lib/jvm")
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


@cache
def java(server: str) -> str:
    """The path of the Java that the server runs on."""
    wanted = JAVA_VERSIONS[server]
    candidates = [
        shutil.which("java", path=Path(os.environ.get("JAVA_HOME", "/usr"), "bin")),
        shutil.which("java"),
        *map(str, sorted(INSTALLED_JVMS.glob(f"*{wanted}*/bin/java"))),
    ]
    for path in filter(None, candidates):
        banner = subprocess.run([path, "-version"], capture_output=True, text=True).stderr
        if re.search(rf'version "{wanted}\b', banner):
            return path
    raise DuecastError(
        f"{server.title()} needs Java {wanted}: install it (Debian, Ubuntu: "
        f"`sudo apt install openjdk-{wanted}-jre-headless`) or point JAVA_HOME at it."
    )


def kafka_classpath() -> str:
    """Kafka's broker and its command-line tools, for `java -cp`."""
    return str(jars("kafka") / "*")


def jars(server: str) -> Path:
    pom = Path(__file__).with_name(f"{server}.xml")

    def fetch(folder: Path) -> None:
        if not shutil.which("mvn"):
            raise DuecastError(
                "Fetching Kafka and Cassandra needs Maven: install it "
                "(Debian, Ubuntu: `sudo apt install maven`)."
            )
        copy = shutil.copy(pom, folder / "pom.xml")  # Maven writes beside its pom.
        options = ["-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        _download(server, ["mvn", "-B", "-q", "-f", str(copy), COPY_DEPENDENCIES, *options])

    return cached(f"{server}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}", fetch)


def triton_wheel() -> Path:
    """The unpacked wheel. Its `python` folder is an environment with torch for its backend."""
    torch = version("torch").partition("+")[0]

    def fetch(folder: Path) -> None:
        if sys.platform != "linux":
            raise DuecastError("NVIDIA builds Triton for Linux only: use deploy/compose.yaml.")
        uv, python = [sys.executable, "-m", "uv", "--no-config"], str(folder / "python/bin/python")
        _download("triton", [*uv, "venv", "--python", TRITON_PYTHONS, str(folder / "python")])
        install = [*uv, "pip", "install", "--python", python, "--only-binary=:all:"]
        _download("triton", [*install, f"torch=={torch}", "numpy"])
        # The wheel's dependencies serve its own client, and would force numpy 1.
        wheel = ["--no-deps", "--target", str(folder), f"nvidia-pytriton=={TRITON_VERSION}"]
        _download("triton", [*install, *wheel])
        asked = "import sys, sysconfig; print(sysconfig.get_python_version(), sys.base_prefix)"
        release, prefix = (
            subprocess.check_output([python, "-c", asked], text=True).strip().split(" ", 1)
        )
        (folder / "libpython").symlink_to(Path(prefix, "lib"))
        server = folder / "pytriton/tritonserver"
        stub = server / "python_backend_stubs" / release / "triton_python_backend_stub"
        shutil.copy(stub, server / "backends/python")

    return cached(f"triton-{TRITON_VERSION}-torch{torch}", fetch)


def download_all() -> list[Path]:
    for server in JAVA_VERSIONS:
        java(server)
    return [jars("kafka"), jars("cassandra"), triton_wheel()]


def cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """A folder gets its name only when complete, so an interrupted download is redone."""
    folder = cache_folder() / name
    with locked(folder.parent):
        if not folder.exists():
            partial = folder.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fetch(partial)
            partial.rename(folder)
    return folder


def _download(server: str, command: list[str]) -> None:
    log = cache_folder() / f"{server}-download.log"
    with log.open("wb") as output:
        if subprocess.run(command, stdout=output, stderr=output).returncode:
            raise DuecastError(f"Could not download {server.title()}: see {log}.")
    log.unlink()
