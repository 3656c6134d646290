"""Apache Kafka as one KRaft node."""

import logging
import shutil
import subprocess
import uuid
from base64 import urlsafe_b64encode
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from duecast.deploy.stack.downloads import java, kafka_classpath
from duecast.deploy.stack.server import JVM_OPTIONS, Server


class Kafka(Server):
    name = "Kafka"
    cluster_id: str | None = None  # None: a new one

    def client_config(self) -> dict[str, Any]:
        """What a confluent-kafka client needs to connect."""
        config = {
            "bootstrap.servers": f"{self.host}:{self.ports.kafka}",
            "security.protocol": self._protocol(),
        }
        if self.credentials:
            config["sasl.mechanism"] = "PLAIN"
            config["sasl.username"] = self.credentials.username
            config["sasl.password"] = self.credentials.password
        if self.tls:
            config["ssl.ca.location"] = str(self.tls.certificate)
        return config

    def _own_ports(self) -> list[int]:
        return [self.ports.kafka, self.ports.kafka_controller]

    def _protocol(self) -> str:
        return ("SASL_" if self.credentials else "") + ("SSL" if self.tls else "PLAINTEXT")

    def _prepare(self) -> list[str]:
        jvm = [java("kafka"), *JVM_OPTIONS, "-cp", kafka_classpath()]
        if not (self.folder / "data").exists():
            self._format(jvm)
        logging_options = [
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS",
        ]
        config = self._configure("data")
        return [*jvm, "-Xms512m", "-Xmx768m", *logging_options, "kafka.Kafka", config]

    def _format(self, jvm: list[str]) -> None:
        """Formats under another name, so that an interrupted format is redone."""
        partial = self.folder / "formatting"
        shutil.rmtree(partial, ignore_errors=True)
        cluster_id = self.cluster_id or urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [*jvm, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format"]
        command += [f"--cluster-id={cluster_id}", "--config", self._configure(partial.name)]
        with self.log.open("wb") as log:
            if subprocess.run(command, cwd=self.folder, stdout=log, stderr=log).returncode:
                raise self._failure()
        partial.rename(self.folder / "data")

    def _configure(self, data_folder: str) -> str:
        fixed = Path(__file__).with_suffix(".properties").read_text()
        added = "".join(f"{key}={value}\n" for key, value in self._settings(data_folder).items())
        return str(self._write("server.properties", f"{fixed}\n{added}"))

    def _settings(self, data_folder: str) -> dict[str, str]:
        """Paths are relative to the server's folder, which spares escaping them."""
        client, controller = (f"{self.host}:{port}" for port in self._own_ports())
        settings = {
            "log.dirs": data_folder,
            "listeners": f"CLIENT://{client},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENT://{client}",
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": f"CLIENT:{self._protocol()},CONTROLLER:PLAINTEXT",
        }
        if self.credentials:
            user, password = self.credentials.username, self.credentials.password
            settings |= {
                "sasl.enabled.mechanisms": "PLAIN",
                "sasl.mechanism.inter.broker.protocol": "PLAIN",
                "listener.name.client.plain.sasl.jaas.config": (
                    "org.apache.kafka.common.security.plain.PlainLoginModule required "
                    f'username="{user}" password="{password}" user_{user}="{password}";'
                ),
            }
        if self.tls:
            certificate = self.tls.certificate.read_text()
            settings |= {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": self._write("keystore.pem", self.tls.keystore()).name,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self._write("truststore.pem", certificate).name,
            }
        return settings

    def _answers(self) -> bool:
        # With a logger of its own the client keeps its failed attempts off the terminal.
        admin = AdminClient(self.client_config(), logger=logging.getLogger(__name__))
        try:
            cluster = admin.list_topics(timeout=2)
        except KafkaException:
            return False
        partitions = (p for topic in cluster.topics.values() for p in topic.partitions.values())
        return bool(cluster.brokers) and all(partition.leader >= 0 for partition in partitions)
