"""The life cycle that the three servers share."""

import hashlib
import re
import shutil
import socket
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import msgspec

from duecast.deploy.stack import process
from duecast.deploy.stack.options import HOST, Credentials, Ports, Tls, is_free
from duecast.errors import DuecastError

# Marks a folder as the stack's, and so as one that a wipe may delete.
MARKER = ".duecast-stack"

JVM_OPTIONS = [
    "-XX:+UseParallelGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
]


@dataclass(frozen=True)
class Status:
    name: str
    pid: int | None
    address: str | None
    listening: bool
    log: Path


class Server(ABC):
    name: ClassVar[str]

    def __init__(
        self,
        home: Path,
        ports: Ports,
        credentials: Credentials | None,
        tls: Tls | None,
        host: str = HOST,
    ) -> None:
        self.host, self.ports = host, ports
        self.credentials = credentials
        self.tls = tls
        self.folder = home / self.name.lower()
        self.log = self.folder / "server.log"
        self.pid_file = self.folder / "pid.json"

    @abstractmethod
    def _own_ports(self) -> list[int]:
        """The ports that the server listens on, the clients' first."""

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Write the server's configuration and return its command."""

    @abstractmethod
    def _answers(self) -> bool:
        """Whether a real client's request succeeds."""

    def _environment(self) -> dict[str, str]:
        return {}

    @property
    def pid(self) -> int | None:
        return self.status().pid

    def status(self) -> Status:
        found = process.find(self.pid_file)
        if not found:
            return Status(self.name, None, None, False, self.log)
        _, record = found
        port = record.ports[0]
        return Status(
            self.name, record.pid, f"{self.host}:{port}", _accepts(self.host, port), self.log
        )

    def check_startable(self) -> None:
        """Refuse what would make `start` fail, before anything is started."""
        if found := process.find(self.pid_file):
            if found[1].settings_digest != self._settings_digest():
                raise DuecastError(
                    f"{self.name} already runs with other settings: run `duecast stack down` first."
                )
            return
        if not self._owns_folder() and any(self.folder.glob("*")):
            raise DuecastError(
                f"{self.folder} holds files that the stack did not make: "
                "set DUECAST_STACK_HOME to another folder."
            )
        for port in self._own_ports():
            if not is_free(port, self.host):
                raise DuecastError(
                    f"{self.name} needs port {port}, which is in use: stop what listens there."
                )

    def start(self) -> None:
        """Start detached, on the data already there. Does nothing if the server runs."""
        self.check_startable()
        if self.pid:
            return
        self._claim_folder()
        if self.log.exists():
            self.log.replace(self.folder / "previous.log")
        child = process.spawn(self._prepare(), self._environment(), self.log)
        record = process.PidFile(
            child.pid, process.started_s(child), self._own_ports(), self._settings_digest()
        )
        self.pid_file.write_bytes(msgspec.json.encode(record))

    def wait_ready(self, timeout_s: float = 240) -> None:
        deadline = time.monotonic() + timeout_s
        while (status := self.status()).pid:
            if status.listening and self._answers():
                return
            if time.monotonic() > deadline:
                raise DuecastError(f"{self.name} did not answer in {timeout_s} s: see {self.log}.")
            time.sleep(0.1)
        raise self._failure()

    def stop(self, grace_s: float = 30) -> None:
        if found := process.find(self.pid_file):
            process.end(found[0], grace_s)
        if self._owns_folder():
            self.pid_file.unlink(missing_ok=True)

    def kill(self) -> None:
        self.stop(grace_s=0)

    def wipe(self) -> None:
        self.kill()
        if self._owns_folder():
            shutil.rmtree(self.folder)

    def _owns_folder(self) -> bool:
        return (self.folder / MARKER).exists()

    def _claim_folder(self) -> None:
        # Private, because configuration files hold the password and the TLS key.
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        (self.folder / MARKER).touch()

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        return path

    def _settings_digest(self) -> str:
        password = self.credentials and self.credentials.password
        settings = (self._own_ports(), self.credentials, password, self.tls)
        return hashlib.sha256(repr(settings).encode()).hexdigest()

    def _failure(self) -> DuecastError:
        if not self.log.exists():
            return DuecastError(f"{self.name} has not been started.")
        lines = self.log.read_text(errors="replace").strip().splitlines()
        causes = [line for line in lines if re.search(r"(Exception|Error): |^error: ", line)]
        cause = (causes or lines or ["no output"])[-1].strip()[:300]
        return DuecastError(f"{self.name} stopped ({cause}): see {self.log}.")


def _accepts(host: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, port)) == 0
