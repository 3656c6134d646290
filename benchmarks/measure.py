"""How fast a backlog drains, what it costs, and latency under open-loop load."""

import gc
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition
from tenacity import retry, stop_after_attempt, wait_fixed

from benchmarks.systems import Trial
from duecast.schemas import REPAYMENTS, SCORES, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.schemas.records import Repayment, Transaction
from duecast.streams.kafka import Topics

WARM_UP_SECONDS, LATENCY_SECONDS = 15, 20  # Kafka's JVM compiles its light-load paths meanwhile
SETTLING_SECONDS = 5
CLOCK = b'"cause":"clock"'
LONGEST_DRAIN_SECONDS = 3600


class Usage:
    """CPU time and peak memory of groups of processes, children included."""

    def __init__(self, pids: dict[str, list[int]]) -> None:
        self._groups = {
            name: [p for pid in ids for p in (psutil.Process(pid), *psutil.Process(pid).children())]
            for name, ids in pids.items()
        }
        self._start = self._cpu_seconds()
        self.peak_megabytes = dict.fromkeys(pids, 0)

    def sample(self) -> None:
        for name, group in self._groups.items():
            megabytes = sum(process.memory_info().rss for process in group) >> 20
            self.peak_megabytes[name] = max(self.peak_megabytes[name], megabytes)

    def cpu_seconds(self) -> dict[str, float]:
        return {name: now - self._start[name] for name, now in self._cpu_seconds().items()}

    def _cpu_seconds(self) -> dict[str, float]:
        return {n: sum(sum(p.cpu_times()[:2]) for p in group) for n, group in self._groups.items()}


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


def wait_until_all_work(pids: list[int]) -> None:
    """A short probe must not count the group's forming, which takes the peer a while."""
    workers = [psutil.Process(pid) for pid in pids]
    for _ in range(60):
        if all(worker.cpu_percent(0.5) > 20 for worker in workers):
            return
    raise SystemExit("a worker stayed idle, so the probe would understate its system")


def drain(progress: Progress, pids: dict[str, list[int]], events: int, seconds: float = 0) -> dict:
    """From the first score to the last or, if given, for `seconds`.

    The wait for the last commit is left out: a system may sit idle for a minute before it.
    """
    deadline = time.monotonic() + 120
    while not progress.scores():
        if time.monotonic() > deadline:
            raise SystemExit("the workers published nothing: see their logs")
        time.sleep(0.05)
    if seconds:
        time.sleep(SETTLING_SECONDS)
        wait_until_all_work(pids["workers"])
    skipped = progress.scores() if seconds else 0
    usage, started, done = Usage(pids), time.monotonic(), 0
    scores, last_score_at, cpu_seconds = 0, started, {}
    while done < events and time.monotonic() - started < (seconds or LONGEST_DRAIN_SECONDS):
        time.sleep(0.25)
        usage.sample()
        if (now := progress.scores()) > scores or seconds:
            scores, last_score_at, cpu_seconds = now, time.monotonic(), usage.cpu_seconds()
        done = scores if seconds else progress.committed()
    done -= skipped
    if not seconds and min(done, scores) < events:
        raise SystemExit(f"only {scores:,} scores for {events:,} events")
    return {
        "events_per_second": round(done / (last_score_at - started)),
        "cpu_microseconds_per_event": {
            name: round(used / done * 1e6, 1) for name, used in cpu_seconds.items()
        },
        "peak_megabytes": usage.peak_megabytes,
    }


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
        deadline = start.timestamp() + count / rate + 60
        if time.time() > start.timestamp():
            print("the load starts late, which adds to the latency", file=sys.stderr)
        while len(received) < count and (now := time.time()) < deadline:
            while due and due[0][0] <= now:
                producer.produce(*due.popleft()[1:])
            messages = reader.consume(10_000, 0.001)
            received += [(time.time(), m.value()) for m in messages if CLOCK not in m.value()]
            producer.poll(0)
    if len(received) < count:
        raise SystemExit(f"{trial.system} scored {len(received):,} of {count:,} live events")

    sent = np.array([codec.decode(SCORES, value)["as_of"].timestamp() for _, value in received])
    waited = np.array([at for at, _ in received]) - sent
    p50, p99 = np.percentile(waited[sent > start.timestamp() + WARM_UP_SECONDS] * 1000, [50, 99])
    return {
        "events_per_second": rate,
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
