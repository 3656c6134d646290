"""Apache Cassandra as one node. It opens no JMX port."""

import json
import shutil
import ssl
from pathlib import Path

from cassandra import AuthenticationFailed, DriverException
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.policies import RoundRobinPolicy

from duecast.deploy.stack.downloads import jars, java
from duecast.deploy.stack.options import Credentials
from duecast.deploy.stack.server import JVM_OPTIONS, Server

FACTORY_LOGIN = Credentials("cassandra", "cassandra")
# After each request its threads poll for more work in 10 µs sleeps, and each waking would push a
# worker off a shared core. Coarser timers and batch scheduling prevent that, where Linux lets us.
QUIETLY = 'echo 1000000 > /proc/$$/timerslack_ns; chrt --batch --pid 0 $$; exec "$@"'


class Cassandra(Server):
    name = "Cassandra"

    def cluster(self, login: Credentials | None = None) -> Cluster:
        """A driver for this node, with the stack's credentials unless others are given."""
        login = login or self.credentials
        profile = ExecutionProfile(load_balancing_policy=RoundRobinPolicy(), request_timeout=30)
        return Cluster(
            [self.host],
            port=self.ports.cassandra,
            protocol_version=5,
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            auth_provider=login and PlainTextAuthProvider(login.username, login.password),
            ssl_context=self.tls and ssl.create_default_context(cafile=self.tls.certificate),
            ssl_options=self.tls and {"server_hostname": self.host},
            schema_metadata_enabled=False,
        )

    def _own_ports(self) -> list[int]:
        return [self.ports.cassandra, self.ports.cassandra_storage]

    def _prepare(self) -> list[str]:
        libraries = jars("cassandra")
        shutil.copyfile(Path(__file__).with_name("logback.xml"), self.folder / "logback.xml")
        return [
            *("sh", "-c", QUIETLY, "cassandra", java("cassandra")),
            *JVM_OPTIONS,
            f"@{Path(__file__).with_suffix('.options')}",
            f"-javaagent:{next(libraries.glob('jamm-*.jar'))}",
            f"-Dcassandra.config={self._configure().as_uri()}",
            "-cp",
            str(libraries / "*"),
            "org.apache.cassandra.service.CassandraDaemon",
        ]

    def _configure(self) -> Path:
        fixed = Path(__file__).with_suffix(".yaml").read_text()
        added = "".join(f"{key}: {json.dumps(value)}\n" for key, value in self._settings().items())
        return self._write("cassandra.yaml", f"{fixed}\n{added}")

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {
            "listen_address": self.host,
            "rpc_address": self.host,
            "native_transport_port": self.ports.cassandra,
            "storage_port": self.ports.cassandra_storage,
            "seed_provider": [
                {
                    "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                    "parameters": [{"seeds": f"{self.host}:{self.ports.cassandra_storage}"}],
                }
            ],
        }
        if self.credentials:
            settings["authenticator"] = "PasswordAuthenticator"
            settings["credentials_validity"] = "0ms"  # Or the factory password outlives `up`.
        if self.tls:
            settings["client_encryption_options"] = {
                "enabled": True,
                "optional": False,
                "keystore": self._write("keystore.pem", self.tls.keystore()).name,
                "ssl_context_factory": {
                    "class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"
                },
            }
        return settings

    def _answers(self) -> bool:
        try:
            if self.credentials and not (self.folder / "login-created").exists():
                self._replace_factory_login(self.credentials)
            with self.cluster() as cluster:
                cluster.connect().execute("SELECT release_version FROM system.local")
        except NoHostAvailable, DriverException, AuthenticationFailed:
            return False
        return True

    def _replace_factory_login(self, login: Credentials) -> None:
        with self.cluster(FACTORY_LOGIN) as cluster:
            session = cluster.connect()
            if login.username != FACTORY_LOGIN.username:
                session.execute(
                    "CREATE ROLE IF NOT EXISTS %s WITH PASSWORD = %s"
                    " AND LOGIN = true AND SUPERUSER = true",
                    (login.username, login.password),
                )
            session.execute("ALTER ROLE cassandra WITH PASSWORD = %s", (login.password,))
        (self.folder / "login-created").touch()
