"""Three Kafka and three Cassandra nodes on 127.0.0.1 to 127.0.0.3, and one Triton."""

from concurrent.futures import ThreadPoolExecutor

from duecast.deploy.stack import Ports
from duecast.deploy.stack.cassandra import Cassandra
from duecast.deploy.stack.downloads import download_all
from duecast.deploy.stack.kafka import Kafka
from duecast.deploy.stack.triton import Triton

HOSTS = ("127.0.0.1", "127.0.0.2", "127.0.0.3")


class KafkaNode(Kafka):
    cluster_id = "duecast-three-nodes-aQ"

    def _settings(self, data_folder):
        port = self.ports.kafka_controller
        return super()._settings(data_folder) | {
            "node.id": HOSTS.index(self.host) + 1,
            "controller.quorum.voters": ",".join(f"{n}@{h}:{port}" for n, h in enumerate(HOSTS, 1)),
            "offsets.topic.replication.factor": 3,
            # Kafka's defaults, which the single node shortens.
            "broker.heartbeat.interval.ms": 2000,
            "broker.session.timeout.ms": 9000,
        }


class CassandraNode(Cassandra):
    def _settings(self):
        settings, seeds = (
            super()._settings(),
            (f"{h}:{self.ports.cassandra_storage}" for h in HOSTS),
        )
        settings["seed_provider"][0]["parameters"] = [{"seeds": ",".join(seeds)}]
        return settings | {"initial_token": (HOSTS.index(self.host) - 1) * 6 * 10**18}


class Clusters:
    def __init__(self, home):
        ports = self.ports = Ports.free()
        self.kafkas, self.cassandras = (
            [kind(home / host, ports, None, None, host) for host in HOSTS]
            for kind in (KafkaNode, CassandraNode)
        )
        self.triton = Triton(home, ports, None, None)
        self._servers = [*self.kafkas, *self.cassandras, self.triton]
        self.model_repository = self.triton.repository
        self.options = {
            "kafka_servers": ",".join(f"{host}:{ports.kafka}" for host in HOSTS),
            "cassandra_hosts": ",".join(HOSTS),
            "replication_factor": 3,
        }

    def up(self, model):
        download_all()
        with ThreadPoolExecutor(len(self._servers)) as pool:
            list(pool.map(lambda server: server.start(), self._servers))
        for server in self._servers:
            server.wait_ready()
        self.triton.serve(model)

    def down(self):
        for server in self._servers:
            server.kill()
