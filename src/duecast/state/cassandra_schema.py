"""Connecting to Cassandra, and the tables that we keep there."""

import re
import socket
import ssl
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from cassandra import ConsistencyLevel, DriverException
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.connection import ConnectionException
from cassandra.policies import (
    ConstantSpeculativeExecutionPolicy,
    DCAwareRoundRobinPolicy,
    ExponentialReconnectionPolicy,
    TokenAwarePolicy,
)
from cassandra.protocol import ErrorMessage
from cassandra.query import tuple_factory

from duecast.config import Settings
from duecast.errors import DuecastError, UnavailableError

TABLES = {
    # Accounts share Cassandra partitions, so that one request saves several.
    "accounts": "shard int, user_id text, state blob, PRIMARY KEY (shard, user_id)",
    "chunks": "user_id text, chunk_id blob, events blob, PRIMARY KEY (user_id, chunk_id)",
    "alarms": "part int, day int, id uuid, user_ids blob, PRIMARY KEY ((part, day), id)",
    "alarm_days": "part int, day int, PRIMARY KEY (part, day)",
    "clocks": "part int PRIMARY KEY, day int",
    "progress": "part int PRIMARY KEY, state blob",
    "pieces": "user_id text, name blob, stamp bigint, place int, piece blob, "
    "PRIMARY KEY (user_id, name, stamp, place)",
    "decisions": "user_id text, request_id text, version bigint, record blob, "
    "PRIMARY KEY (user_id, request_id)",
    "heartbeats": "part int PRIMARY KEY, attended boolean",
    "owners": "part int PRIMARY KEY, epoch int",
    "facts": "name text PRIMARY KEY, value text",
}
_ASK_ANOTHER_REPLICA = "speculative_retry = 'MIN(99p,100ms)'"  # should one hang


@contextmanager
def cassandra_outages(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (DriverException, NoHostAvailable, ConnectionException, ErrorMessage) as error:
        causes = getattr(error, "errors", None)
        reason = next(iter(causes.values())) if isinstance(causes, dict) and causes else error
        address = f"{settings.cassandra_hosts}:{settings.cassandra_port}"
        if re.search("too large|too big|exceeds|oversized", str(reason), re.IGNORECASE):
            raise DuecastError(
                f"Cassandra at {address} refuses a write that its default limits allow: {reason}"
            ) from None
        raise UnavailableError(f"Cassandra at {address} failed: {reason}") from None


def make_cluster(settings: Settings) -> Any:
    profile = ExecutionProfile(
        load_balancing_policy=TokenAwarePolicy(DCAwareRoundRobinPolicy()),
        consistency_level=ConsistencyLevel.LOCAL_QUORUM,
        serial_consistency_level=ConsistencyLevel.LOCAL_SERIAL,
        request_timeout=settings.timeout_seconds,
        row_factory=tuple_factory,
        # A node that hangs closes no connection, so ask another before the request times out.
        speculative_execution_policy=ConstantSpeculativeExecutionPolicy(1.0, max_attempts=2),
    )
    auth = tls = None
    if settings.cassandra_username and settings.cassandra_password:
        password = settings.cassandra_password.get_secret_value()
        auth = PlainTextAuthProvider(settings.cassandra_username, password)
    if settings.cassandra_tls_ca:
        tls = ssl.create_default_context(cafile=settings.cassandra_tls_ca)
        if settings.cassandra_tls_cert:
            tls.load_cert_chain(settings.cassandra_tls_cert, settings.cassandra_tls_key)
    return Cluster(
        [host.strip() for host in settings.cassandra_hosts.split(",")],
        port=settings.cassandra_port,
        protocol_version=4,
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        auth_provider=auth,
        ssl_context=tls,
        compression=False,
        sockopts=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        reconnection_policy=ExponentialReconnectionPolicy(0.5, 10, max_attempts=None),
        idle_heartbeat_interval=2,
        idle_heartbeat_timeout=settings.timeout_seconds * 0.3,
        prepare_on_all_hosts=False,
        schema_event_refresh_window=0,
    )


def qualified(statement: str, settings: Settings) -> str:
    """Cassandra warns against prepared statements that leave the keyspace to the session."""
    return re.sub(
        r"\b(FROM|INTO|UPDATE) (?!system\.)", rf'\1 "{settings.cassandra_keyspace}".', statement
    )


def create_missing(session: Any, settings: Settings) -> None:
    keyspace, metadata = settings.cassandra_keyspace, session.cluster.metadata
    if keyspace not in metadata.keyspaces:
        largest_centre = max(Counter(host.datacenter for host in metadata.all_hosts()).values())
        replicas = settings.replication_factor or min(3, largest_centre)
        session.execute(
            f'CREATE KEYSPACE IF NOT EXISTS "{keyspace}" WITH replication = '
            f"{{'class': 'NetworkTopologyStrategy', 'replication_factor': {replicas}}}"
        )
    known = metadata.keyspaces[keyspace].tables if keyspace in metadata.keyspaces else ()
    for table, columns in TABLES.items():
        if table not in known:
            # With a fixed id, workers that start together cannot create two rival tables.
            table_id = uuid5(NAMESPACE_OID, f"duecast.{keyspace}.{table}")
            definition = f"{table} ({columns}) WITH ID = '{table_id}' AND {_ASK_ANOTHER_REPLICA}"
            session.execute(f'CREATE TABLE IF NOT EXISTS "{keyspace}".{definition}')
