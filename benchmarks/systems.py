"""The systems under test, each run as worker processes on topics of its own."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import Consumer

from duecast.config import Settings
from duecast.core.events import Event, TransactionCreated
from duecast.deploy.stack import HOST, Ports, Stack
from duecast.schemas import TRANSACTIONS
from duecast.streams.kafka import Topics

PEER = Path(__file__).with_name("peer")
JOIN_SECONDS = 8


@dataclass
class Trial:
    """One system with fresh state. Trials that share a prefix share their topics."""

    system: str  # duecast or peer
    name: str  # of its group and its state
    workers: int
    prefix: str
    ports: Ports
    work: Path
    load: str = "live"  # or backlog, which duecast drains and then exits

    @property
    def options(self) -> dict[str, str]:
        """Addresses and names: all else is at its default."""
        return {
            "kafka_servers": f"{HOST}:{self.ports.kafka}",
            "cassandra_port": str(self.ports.cassandra),
            "triton_url": f"{HOST}:{self.ports.triton}",
            "topic_prefix": self.prefix,
            "group": self.name,
            "cassandra_keyspace": self.name,
        }

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {f"DUECAST_{key.upper()}": value for key, value in self.options.items()}

    @property
    def settings(self) -> Settings:
        """For those who send to it: both systems are fed Avro."""
        return Settings.model_validate(self.options | {"output_form": "avro"})

    @contextmanager
    def running(self) -> Iterator[list[subprocess.Popen]]:
        with self._one_assignment(), (self.work / f"{self.name}.log").open("ab") as log:
            started = [
                subprocess.Popen(self._command(n), env=self.environment, stderr=log)
                for n in range(self.workers)
            ]
        try:
            yield started
            if any(process.poll() for process in started):
                raise SystemExit((self.work / f"{self.name}.log").read_text()[-2000:])
        finally:
            for process in started:
                process.kill()
                process.wait()

    @contextmanager
    def _one_assignment(self) -> Iterator[None]:
        """Holds the group until all have joined: a rebalance in a backlog idles a peer worker."""
        if self.system != "peer" or self.workers == 1:
            yield
            return
        options = {"bootstrap.servers": self.options["kafka_servers"], "group.id": self.name}
        with closing(Consumer(options | {"enable.auto.commit": False})) as holder:
            holder.subscribe([self.prefix + TRANSACTIONS], on_revoke=lambda *_: None)
            while not holder.assignment():
                holder.poll(0.1)
            yield
            time.sleep(JOIN_SECONDS)

    def _command(self, index: int) -> list[str | Path]:
        if self.system == "duecast":
            return [
                Path(sys.executable).with_name("duecast"),
                "worker",
                *["--drain"] * (self.load == "backlog"),
            ]
        return [
            *(self.work / "peer/bin/python", PEER / "worker.py", self.options["kafka_servers"]),
            *(
                self.prefix,
                self.name,
                self.work / "trees.so",
                self.work / f"{self.name}_{index}",
                self.load,
            ),
        ]


@contextmanager
def lone_worker(model: Path) -> Iterator[tuple[Stack, Trial]]:
    """Fresh servers, and a trial of one duecast worker on them."""
    with TemporaryDirectory(prefix="duecast-bench-") as folder:
        stack = Stack(Path(folder, "stack"), Ports.free())
        stack.up(model)
        try:
            trial = Trial("duecast", "lone", 1, "", stack.ports, Path(folder))
            Topics(trial.settings).ensure()
            yield stack, trial
        finally:
            stack.down(wipe=True)


def prepare_peer(work: Path, training_events: Iterable[Event]) -> None:
    """Its own environment, because Quix Streams needs an older confluent-kafka."""
    uv, python = [sys.executable, "-m", "uv", "--quiet"], work / "peer/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, work / "peer"], check=True)
    sync = [*uv, "pip", "sync", "--compile-bytecode", "--python", python]
    subprocess.run([*sync, PEER / "requirements.txt"], check=True)
    events = work / "training.pickle"
    events.write_bytes(pickle.dumps(list(map(_as_the_peer_reads, training_events))))
    subprocess.run([python, PEER / "train.py", events, work / "trees.so"], check=True)


def _as_the_peer_reads(event: Event) -> dict:
    ids = {"user_id": event.user_id, "transaction_id": event.transaction_id}
    if not isinstance(event, TransactionCreated):
        return ids | {"settled_at": event.at_us}
    money = {
        "amount": event.amount_e4.to_bytes(8),
        "credit_limit": event.credit_limit_e4.to_bytes(8),
    }
    return ids | money | {"created_at": event.at_us, "due_at": event.due_at_us}
