"""How fast a backlog drains, what it costs, and latency under open-loop load."""

import gc
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from subprocess import Popen

import msgspec
import numpy as np
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition
from tenacity import retry, stop_after_attempt, wait_fixed

from benchmarks.systems import Trial
from duecast.client import Client
from duecast.schemas import REPAYMENTS, SCORES, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.schemas.records import Repayment, Transaction
from duecast.streams.kafka import Topics

WARM_UP_SECONDS, LATENCY_SECONDS = 15, 20  # Kafka's JVM compiles its light-load paths meanwhile
SETTLING_SECONDS = 5
CLOCK = b'"cause":"clock"'
LONGEST_DRAIN_SECONDS = 3600


class _Stamp(msgspec.Struct):
    as_of: datetime | None = None
    as_of_us: int = 0  # the peer's


_decode_stamp = msgspec.json.Decoder(_Stamp).decode


class Usage:
    """CPU time and peak memory of groups of processes, children included."""

    def __init__(self, pids: dict[str, list[int]]) -> None:
        self._groups = {
            name: [p for pid in ids for p in (psutil.Process(pid), *psutil.Process(pid).children())]
            for name, ids in pids.items()
        }
        self._start = {p: sum(p.cpu_times()[:2]) for group in self._groups.values() for p in group}
        self._latest = dict(self._start)
        self.peak_megabytes = dict.fromkeys(pids, 0)

    def sample(self) -> None:
        for name, group in self._groups.items():
            held = 0
            for process in group:
                with suppress(psutil.NoSuchProcess):
                    self._latest[process] = sum(process.cpu_times()[:2])
                    held += process.memory_info().rss
            self.peak_megabytes[name] = max(self.peak_megabytes[name], held >> 20)

    def cpu_seconds(self) -> dict[str, float]:
        """Up to the last sample."""
        groups = self._groups.items()
        return {
            name: sum(self._latest[p] - self._start[p] for p in group) for name, group in groups
        }


class Progress:
    def __init__(self, trial: Trial) -> None:
        self._settings, self._topics = trial.settings, Topics(trial.settings)
        self._consumer = Consumer(
            {"bootstrap.servers": self._settings.kafka_servers, "group.id": trial.name}
        )
        self._scores_before = self._committed_before = 0
        self._scores_before, self._committed_before = self.scores(), self.committed()

    def positions(self, *topics: str) -> list[tuple[str, int]]:
        return [(self._topics.name(t), p) for t in topics for p in range(self._settings.partitions)]

    def scores(self) -> int:
        return sum(self._topics.end_offsets(self.positions(SCORES)).values()) - self._scores_before

    # A new broker needs a moment to pick the group's coordinator.
    @retry(wait=wait_fixed(0.5), stop=stop_after_attempt(20), reraise=True)
    def committed(self) -> int:
        inputs = [TopicPartition(*at) for at in self.positions(TRANSACTIONS, REPAYMENTS)]
        offsets = self._consumer.committed(inputs, 30)
        return sum(max(each.offset, 0) for each in offsets) - self._committed_before


def drain(trial: Trial, servers: dict[str, list[int]], events: int) -> dict:
    """From the first score until the last is delivered and the state is saved.

    duecast saves and exits by itself. The peer would sit idle until its next commit, so it is told
    to stop, which makes it save.
    """
    trial, progress = replace(trial, load="backlog"), Progress(trial)
    with trial.running() as workers:
        _wait_until(progress.scores, workers)
        usage, started = Usage({"workers": [w.pid for w in workers], **servers}), time.monotonic()

        def sampling(is_done: Callable[[], bool]) -> Callable[[], bool]:
            return lambda: usage.sample() or is_done()

        _wait_until(sampling(lambda: progress.scores() >= events), workers)
        if trial.system == "peer":
            for worker in workers:
                worker.terminate()
            _wait_until(sampling(lambda: progress.committed() >= events), workers)
        else:
            _wait_until(sampling(lambda: None not in (w.poll() for w in workers)), workers)
        seconds = time.monotonic() - started
        for worker in workers:
            worker.wait(120)
    return {
        "events_per_second": round(events / seconds),
        "scores": progress.scores(),
        "cpu_microseconds_per_event": {
            name: round(used / events * 1e6, 1) for name, used in usage.cpu_seconds().items()
        },
        "peak_megabytes": usage.peak_megabytes,
    }


def warm_up(trial: Trial, workers: list[Popen], user_ids: Sequence[str]) -> None:
    """One event for each user, so that the caches are those of a system that has been running."""
    progress, now = Progress(trial), datetime.now(UTC)
    terms = Decimal(900), "USD", now + timedelta(days=30), Decimal(10_000)
    with Client(trial.settings) as client:
        client.send_all(Transaction("warm", user_id, now, *terms) for user_id in user_ids)
    _wait_until(lambda: progress.scores() >= len(user_ids), workers)
    time.sleep(SETTLING_SECONDS)


def _wait_until(is_done: Callable[[], object], workers: list[Popen]) -> None:
    deadline = time.monotonic() + LONGEST_DRAIN_SECONDS
    while not is_done():
        if time.monotonic() > deadline or any(worker.poll() for worker in workers):
            raise SystemExit("the workers failed or hung: see their logs")
        time.sleep(0.2)


def latency(
    trial: Trial, events: Callable[[datetime, int], Iterable[Transaction | Repayment]], rate: int
) -> dict:
    """From each event's scheduled time to its score's arrival, so a stall counts in full."""
    settings, count = trial.settings, rate * (LATENCY_SECONDS + WARM_UP_SECONDS)
    codec, topics = Codec(settings), Topics(settings)

    def encoded(start: datetime, count: int) -> deque:
        records = deque()
        for event in events(start, count):
            topic = TRANSACTIONS if isinstance(event, Transaction) else REPAYMENTS
            [value] = codec.encode(topic, [event])
            records.append((event.at.timestamp(), topics.name(topic), value, event.user_id))
        return records

    # Events hold their own time, so the start is fixed before they are encoded.
    began = datetime.now(UTC)
    encoded(began, count // 50)
    start = datetime.now(UTC) + (datetime.now(UTC) - began) * 75 + timedelta(seconds=2)
    due = encoded(start, count)
    gc.freeze()  # or walking them would stall the load

    client = {"bootstrap.servers": settings.kafka_servers, "socket.nagle.disable": True}
    # A request for each event or two would let the load itself take a third of the machine.
    linger = min(max(rate // 1000, 1), 10)
    producer = Producer(client | {"partitioner": "murmur2_random", "linger.ms": linger})
    producer.list_topics(timeout=30)
    received: list[tuple[float, bytes]] = []
    with closing(Consumer(client | {"group.id": "latency", "enable.auto.commit": False})) as reader:
        ends = topics.end_offsets([(topics.name(SCORES), p) for p in range(settings.partitions)])
        reader.assign([TopicPartition(*at, end) for at, end in ends.items()])
        deadline = start.timestamp() + count / rate + 20
        if time.time() > start.timestamp():
            print("the load starts late, which adds to the latency", file=sys.stderr)
        while len(received) < count and (now := time.time()) < deadline:
            while due and due[0][0] <= now:
                producer.produce(*due.popleft()[1:])
            messages = reader.consume(10_000, 0.001)
            received += [(time.time(), m.value()) for m in messages if CLOCK not in m.value()]
            producer.poll(0)
    if len(received) < count:
        return {"rate": rate, "p50_ms": None, "p99_ms": None}

    said = (_decode_stamp(value) for _, value in received)
    sent = np.array(
        [each.as_of.timestamp() if each.as_of else each.as_of_us / 1e6 for each in said]
    )
    waited = np.array([at for at, _ in received]) - sent
    p50, p99 = np.percentile(waited[sent > start.timestamp() + WARM_UP_SECONDS] * 1000, [50, 99])
    return {
        "rate": rate,
        "p50_ms": round(float(p50), 1),
        "p99_ms": round(float(p99), 1),
    }


def live_events(
    user_ids: Sequence[str], rate: int, start: datetime, count: int
) -> Iterator[Transaction | Repayment]:
    """Transactions of random users, each repaid about two seconds later."""
    choose, unpaid = random.Random(rate).choice, deque[Transaction]()
    for index in range(count):
        at, name = start + timedelta(seconds=index / rate), f"live-{rate}-{index}"
        if len(unpaid) > rate:
            debt = unpaid.popleft()
            yield Repayment(name, debt.transaction_id, debt.user_id, at)
        else:
            due_at, limit = at + timedelta(days=30), Decimal(10_000)
            unpaid.append(
                Transaction(name, choose(user_ids), at, Decimal(900), "USD", due_at, limit)
            )
            yield unpaid[-1]
