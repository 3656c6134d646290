"""The workers of a chaos run, and the things that are done to them and to the servers."""

import json
import os
import signal
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from duecast.streams.kafka import Topics
from tests.chaos.watch import ScoreWatch
from tests.support.servers import wait_for

WORKER_FAULTS = ("kill", "freeze", "scale")
SERVER_FAULTS = ("kafka", "cassandra", "triton")
NODE_FAULTS = ("kafka node", "cassandra node", "frozen kafka node", "frozen cassandra node")
NODE_DOWN_SECONDS = 25


class Fleet:
    def __init__(self, stack, deployment, logs, rng, clock):
        self.silences = defaultdict(list)  # seconds that a partition went unscored, by fault
        self._stack, self._deployment, self._logs, self._rng = stack, deployment, logs, rng
        self._watch = ScoreWatch(deployment.settings)
        self._workers, self._numbers, self._clock = [], count(1), clock

    def grow_to(self, size):
        while len(self._workers) < size:
            with (self._logs / f"worker-{next(self._numbers)}.log").open("w") as log:
                worker = self._deployment.start_worker("--clock", self._clock, log=log)
            worker.log = Path(log.name)
            self._workers.append(worker)
        return self._settle()

    def shrink_to(self, size):
        while len(self._workers) > size:
            worker = self._pick()
            worker.terminate()
            assert worker.wait(120) == 0, f"a worker did not stop cleanly: see {worker.log}"

    def inflict(self, fault):
        """Returns, once all is scored again, the longest that a partition went unscored."""
        if fault != "scale" and len(self._workers) < 2:
            self.grow_to(2)
        time.sleep(self._rng.uniform(0, 1))
        self._watch.reset()
        if fault in NODE_FAULTS:
            nodes = self._stack.kafkas if "kafka" in fault else self._stack.cassandras
            seconds = self._do_without(self._rng.choice(nodes), freeze="frozen" in fault)
        elif fault in SERVER_FAULTS:
            seconds = self._restart(getattr(self._stack, fault))
        else:
            seconds = getattr(self, f"_{fault}")()
        self.silences[fault].append(seconds)
        return seconds

    def _kill(self):
        self._pick().kill()
        return self._settle()

    def _freeze(self):
        """It wakes only when the other worker has scored and saved its users' later events."""
        worker = self._pick()
        worker.send_signal(signal.SIGSTOP)
        seconds = self._settle()
        time.sleep(self._rng.uniform(1, 2))
        worker.send_signal(signal.SIGCONT)
        self._workers.append(worker)
        self._settle()
        return seconds

    def _scale(self):
        self.shrink_to(1)
        seconds = max(self._settle(), self.grow_to(3))
        self.shrink_to(1)
        return max(seconds, self._settle())

    def _restart(self, server):
        killed = time.monotonic()
        server.kill()
        server.start()
        server.wait_ready()
        self._settle()
        return time.monotonic() - killed

    def _do_without(self, node, freeze):
        os.kill(node.pid, signal.SIGSTOP) if freeze else node.kill()
        try:
            time.sleep(NODE_DOWN_SECONDS)
            seconds = self._settle()
        finally:
            os.kill(node.pid, signal.SIGCONT) if freeze else node.start()
        node.wait_ready()
        self._wait_for_replicas()
        self._settle()
        return seconds

    def _wait_for_replicas(self):
        admin = Topics(self._deployment.settings).admin

        def in_sync():
            topics = admin.list_topics(timeout=30).topics.values()
            return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())

        wait_for(in_sync, 120)
        time.sleep(10)  # the driver tries a node that was down this seldom

    def close(self):
        self._watch.close()

    def _pick(self):
        return self._workers.pop(self._rng.randrange(len(self._workers)))

    def _settle(self):
        return self._watch.longest_silence(self._all_at_work, self._check_alive)

    def _check_alive(self):
        for worker in self._workers:
            assert worker.poll() is None, f"a worker gave up: see {worker.log}"

    def _all_at_work(self):
        """Whether each running worker has partitions, and each partition has one of them."""
        shares = [_last_assigned(worker) for worker in self._workers]
        owned = sorted(partition for share in shares for partition in share)
        complete = owned == list(range(self._deployment.options["partitions"]))
        return complete and all(shares) and all(map(_ready, self._workers))


def _last_assigned(worker):
    # Not from Kafka: a client that has described a group hangs on closing after a broker restart.
    lines = [line for line in worker.log.read_text().splitlines() if '"assigned"' in line]
    return json.loads(lines[-1])["partitions"] if lines else []


def _ready(worker):
    try:
        with closing(HTTPConnection("127.0.0.1", worker.http_port, timeout=2)) as connection:
            connection.request("GET", "/ready")
            return connection.getresponse().status == 200
    except OSError:
        return False
