"""Running duecast's commands against a test's own topics and keyspace."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path
from uuid import uuid4

from duecast.client import Client
from duecast.config import Settings
from duecast.schemas.records import record_of
from duecast.streams.kafka import Topics
from duecast.streams.reader import read_records

DUECAST = str(Path(sys.executable).with_name("duecast"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


class Deployment:
    def __init__(self, ports, **options):
        name = f"t{uuid4().hex[:10]}"
        self.options = {
            "kafka_servers": f"127.0.0.1:{ports.kafka}",
            "cassandra_port": ports.cassandra,
            "triton_url": f"127.0.0.1:{ports.triton}",
            "topic_prefix": f"{name}.",
            "group": name,
            "cassandra_keyspace": name,
            "partitions": 3,
            **options,
        }
        self._workers = []

    @property
    def settings(self):
        return Settings(**self.options)

    def environment(self, **options):
        return os.environ | {
            f"DUECAST_{name.upper()}": json.dumps(value) if isinstance(value, dict) else str(value)
            for name, value in (self.options | options).items()
        }

    def run(self, *arguments, check=True, **options):
        command = [DUECAST, *map(str, arguments)]
        environment = self.environment(**{"http_port": free_port(), **options})
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert not check or done.returncode == 0, done.stderr
        return done

    def publish(self, events):
        Topics(self.settings).ensure()
        with Client(self.settings) as client:
            client.send_all(map(record_of, events))

    def drain(self, **options):
        return self.run("worker", "--clock", "events", "--drain", **options)

    def start_worker(self, *arguments, log=None, **options):
        """The process, with the port of its probes as `http_port`."""
        port = free_port()
        environment = self.environment(http_port=port, **options)
        worker = subprocess.Popen([DUECAST, "worker", *arguments], env=environment, stderr=log)
        worker.http_port = port
        self._workers.append(worker)
        return worker

    def start_apis(self, count, **options):
        """Their addresses, once they listen."""
        command, environment = [DUECAST, "serve", "--port", "0"], self.environment(**options)
        apis = [
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            for _ in range(count)
        ]
        self._workers += apis
        return [re.search(r"http://\S+/", api.stdout.readline())[0] for api in apis]

    def read(self, topic):
        return list(read_records(self.settings, topic, drain=True))

    def latest(self):
        """Each user's score, as a consumer would keep it."""
        latest = {}
        for update in self.read("score-updated"):
            if update.get("erased"):
                latest.pop(update["user_id"], None)
            elif update["sequence"] >= latest.get(update["user_id"], update)["sequence"]:
                latest[update["user_id"]] = update
        return latest

    def close(self):
        for worker in self._workers:
            worker.kill()
            worker.wait()
