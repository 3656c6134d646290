"""Real Kafka, Cassandra and Triton on loopback, without Docker."""

from duecast.deploy.stack.downloads import java, kafka_classpath
from duecast.deploy.stack.options import HOST, Credentials, Ports, Tls, default_home
from duecast.deploy.stack.server import Server, Status
from duecast.deploy.stack.stack import Stack

__all__ = [
    "HOST",
    "Credentials",
    "Ports",
    "Server",
    "Stack",
    "Status",
    "Tls",
    "default_home",
    "java",
    "kafka_classpath",
]
