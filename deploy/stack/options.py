"""Where a stack lives and listens, and what it asks of its clients."""

import os
import random
import re
import socket
from dataclasses import dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Self

from duecast.errors import DuecastError

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Ports:
    kafka: int = 9092
    kafka_controller: int = 9093
    cassandra: int = 9042
    cassandra_storage: int = 7000
    triton: int = 8001

    @classmethod
    def free(cls) -> Self:
        # Below the ephemeral range, so no client's socket takes the port of a restarting server.
        candidates = random.SystemRandom().sample(range(20_000, 32_000), 500)
        return cls(*islice(filter(is_free, candidates), len(fields(cls))))


@dataclass(frozen=True)
class Credentials:
    """Makes Kafka require SASL/PLAIN and Cassandra a password."""

    username: str
    password: str = field(repr=False)

    def __post_init__(self) -> None:
        # Both are written into Kafka's JAAS line and into CQL, which have no common escaping.
        if not re.fullmatch(r"\w+", self.username, re.ASCII):
            raise DuecastError("The stack's username may hold only letters, digits and _.")
        if not re.fullmatch(r"[\w!#%&()*+,./:;<=>?@^~-]{1,72}", self.password, re.ASCII):
            raise DuecastError(
                "The stack's password takes 1 to 72 letters, digits and _!#%&()*+,./:;<=>?@^~-."
            )


@dataclass(frozen=True)
class Tls:
    """Makes all three servers require TLS.

    PEM files: a self-signed certificate that names 127.0.0.1, and its unencrypted PKCS #8 key.
    """

    certificate: Path
    key: Path

    def keystore(self) -> str:
        return f"{self.key.read_text()}\n{self.certificate.read_text()}"


def is_free(port: int, host: str = HOST) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def default_home() -> Path:
    """Where data, logs and pid files go."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return Path(os.environ.get("DUECAST_STACK_HOME") or state / "duecast/stack")


def cache_folder() -> Path:
    """Where downloads go."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "duecast"
