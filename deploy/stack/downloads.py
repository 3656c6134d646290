"""Fetches the servers into the cache, once: Apache's jars by Maven, Triton from NVIDIA's wheel."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from duecast.deploy.stack.lock import locked
from duecast.deploy.stack.options import cache_folder
from duecast.errors import DuecastError

TRITON_VERSION = "0.7.0"
INSTALLED_JVMS = Path("/usr/lib/jvm")
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


@cache
def java() -> str:
    """The path of a Java 17: Kafka 4 runs on nothing older and Cassandra 5 on nothing newer."""
    candidates = [
        shutil.which("java", path=Path(os.environ.get("JAVA_HOME", "/usr"), "bin")),
        shutil.which("java"),
        *map(str, sorted(INSTALLED_JVMS.glob("*17*/bin/java"))),
    ]
    for path in filter(None, candidates):
        banner = subprocess.run([path, "-version"], capture_output=True, text=True).stderr
        if re.search(r'version "17\b', banner):
            return path
    raise DuecastError(
        "Kafka and Cassandra need Java 17: install it (Debian, Ubuntu: "
        "`sudo apt install openjdk-17-jre-headless`) or point JAVA_HOME at it."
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

    return _cached(f"{server}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}", fetch)


def triton_wheel() -> Path:
    """The unpacked wheel, with the Python backend set up for this version of Python."""
    python = sysconfig.get_python_version()

    def fetch(folder: Path) -> None:
        if sys.platform != "linux":
            raise DuecastError("NVIDIA builds Triton for Linux only: use deploy/compose.yaml.")
        # The wheel's dependencies serve its own client, and would force numpy 1.
        options = ["--no-deps", "--only-binary=:all:", "--target", str(folder)]
        _download("triton", [*_installer(), *options, f"nvidia-pytriton=={TRITON_VERSION}"])
        server = folder / "pytriton/tritonserver"
        stub = server / "python_backend_stubs" / python / "triton_python_backend_stub"
        shutil.copy(stub, server / "backends/python")

    return _cached(f"triton-{TRITON_VERSION}-python{python}", fetch)


def download_all() -> list[Path]:
    java()
    return [jars("kafka"), jars("cassandra"), triton_wheel()]


def _installer() -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--no-compile"]
    if shutil.which("uv"):
        return ["uv", "pip", "install", "--python", sys.executable]
    raise DuecastError(f"Fetching Triton needs pip or uv: run `{sys.executable} -m ensurepip`.")


def _cached(name: str, fetch: Callable[[Path], None]) -> Path:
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
