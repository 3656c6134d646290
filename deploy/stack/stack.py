"""The three servers as one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from duecast.deploy.stack.cassandra import Cassandra
from duecast.deploy.stack.downloads import download_all
from duecast.deploy.stack.kafka import Kafka
from duecast.deploy.stack.lock import locked
from duecast.deploy.stack.options import Credentials, Ports, Tls
from duecast.deploy.stack.pointers import promote_everywhere
from duecast.deploy.stack.server import Server, Status
from duecast.deploy.stack.triton import Triton
from duecast.inference.repository import triton_name_of

DEFAULT_PORTS = Ports()


class Stack:
    def __init__(
        self,
        home: Path,
        ports: Ports = DEFAULT_PORTS,
        credentials: Credentials | None = None,
        tls: Tls | None = None,
    ) -> None:
        self.home = home.resolve()
        self.ports = ports
        self.credentials = credentials
        self.tls = tls
        self.kafka = Kafka(self.home, ports, credentials, tls)
        self.cassandra = Cassandra(self.home, ports, credentials, tls)
        self.triton = Triton(self.home, ports, credentials, tls)
        self.servers: list[Server] = [self.kafka, self.cassandra, self.triton]

    @property
    def model_repository(self) -> Path:
        return self.triton.repository

    def up(self, model: Path | None = None) -> None:
        """Start what is not running, and return once every server answers and the model is served.

        On failure the servers that this call started are stopped again.
        """
        if model:
            triton_name_of(model)  # Refuses a bad folder before anything starts.
        with locked(self.home):
            for server in self.servers:
                server.check_startable()
            download_all()
            stopped = [server for server in self.servers if not server.pid]
            try:
                _in_parallel(lambda server: server.start(), stopped)
                self.triton.wait_ready()
                kind, _, version = (self.triton.serve(model) if model else "").partition("-")
                self.kafka.wait_ready()
                self.cassandra.wait_ready()
                if kind == "delay":
                    self.triton.retire_all_but(promote_everywhere(self.cassandra, version))
            except BaseException:
                _in_parallel(lambda server: server.stop(), stopped)
                raise

    def down(self, wipe: bool = False) -> None:
        """Stop the servers; with `wipe`, delete their data and logs too."""
        if self.home.exists():
            with locked(self.home):
                _in_parallel(lambda server: server.wipe() if wipe else server.stop(), self.servers)

    def status(self) -> list[Status]:
        return [server.status() for server in self.servers]


def _in_parallel(action: Callable[[Server], None], servers: list[Server]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(action, servers))
