"""One seed's world: its topics, tables and workers, and who runs or fails next."""

from collections import Counter, defaultdict
from datetime import timedelta
from random import Random
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from confluent_kafka import murmur2
from greenlet import getcurrent, greenlet

from duecast.config import Settings
from duecast.core import history
from duecast.core.calendar import Calendar
from duecast.core.events import LATEST_US, TRANSACTION_TAG, FraudReported
from duecast.core.units import micros_of
from duecast.engine import engine, stepper
from duecast.engine.cache import AccountCache
from duecast.errors import UnavailableError
from duecast.schemas import ACCOUNT_INPUTS, FRAUD_REPORTS, INPUTS, REPAYMENTS, TRANSACTIONS
from duecast.schemas.codec import Codec
from duecast.schemas.records import record_of
from duecast.state.format import encode_erasure
from duecast.streams import (
    checkpoint,
    consumer,
    horizon,
    intake,
    lag,
    load,
    publisher,
    session,
    timekeeper,
)
from duecast.streams.markers import ERASED
from tests.faults import books, kafka, tables
from tests.faults.worker import Worker
from tests.support.events import START

PARTITIONS = (0, 1)
ZONES = ("UTC", "Asia/Kolkata", "America/Lima")
MAX_TURNS = 200_000
DEFAULTS = Settings()
CODEC = Codec(DEFAULTS)
SILENT = SimpleNamespace(info=lambda *_, **__: None, warning=lambda *_, **__: None)


class World:
    partition_count = len(PARTITIONS)

    def __init__(self, seed, patch):
        rng = self.rng = Random(seed)
        self._patch, self._tables = patch, tables.Tables()
        self.replay = rng.random() < 0.5
        # A replay lives through every day, so few seeds can afford years or tiny batches with it.
        days = rng.choice([6] * 12 + [20] * 6 + [110, 420] if self.replay else [10, 40, 200, 800])
        roomy = self.replay and days > 20
        self.settings = DEFAULTS.model_copy(
            update={
                "zone": ZoneInfo(rng.choice(ZONES)),
                "batch_records": 64 if roomy else rng.choice([1, 3, 8, 64]),
            }
        )
        self.calendar = Calendar(self.settings.zone)
        self.cache_bytes = 1 << 30 if roomy else rng.choice([0, 12_000, 1 << 30, 1 << 30])
        self._seconds_per_turn = rng.choice([0.02, 0.1, 1])  # sets the pace of checkpoints
        patch(history, "RECENT_EVENTS", rng.choice([1, 2, 4, 128]))

        events = []
        for user in range(rng.randint(1, 2 if roomy else 4)):
            events += books.user_events(rng, str(user), days, rng.choice([1, 2, 4, 8]))
        self.arrivals = books.in_arrival_order(rng, books.with_repeats(rng, events, 0.03), days)
        self._unsent = self.arrivals[::-1]
        self.topics = {(topic, p): [] for p in PARTITIONS for topic in INPUTS}
        self.committed = dict.fromkeys(self.topics, 0)
        self.outputs = defaultdict(list)
        self.today = self.calendar.day(START)
        self._last_day = self.calendar.day(START + timedelta(days=days + rng.choice([1, 2, 7])))
        self.input_ended = False
        self.reports, self.junked, self.erased = [], set(), set()
        self._junk_chance, self._erasure_chance = (rng.choice([0, 0, 0, 0.03]) for _ in range(2))
        self._misplaces = rng.random() < 0.15

        self.faults = Counter()
        self._faults_left, self._fault_chance = rng.randint(1, 20), rng.choice([0.003, 0.01, 0.03])
        self._turn, self._tasks, self.owners, self._late = 0, [], [], []
        self._scheduler, self._running = getcurrent(), None
        self._stand_in_for_kafka_and_time()

    def run(self):
        self._start_workers(PARTITIONS)
        self._run_tasks()
        if self.rng.random() < 0.5:  # what was stored must also carry a later worker onwards
            self.today += self.rng.choice([1, 3] if self.replay else [1, 100, 400])
            self._start_workers(PARTITIONS)
            self._run_tasks()
        while self._late:
            self._late.pop()()

    def connect(self, carry=tables.run_all):
        return tables.connect(self._tables, self.settings, self._patch, carry, self._now_us)

    def deliver(self, records):
        for topic, value, key, partition, headers in records:
            if topic in INPUTS:
                self._append(topic, partition, value, key, headers)
            elif value is None:
                self.outputs[topic].append({"user_id": key, "erased": True})
            else:
                self.outputs[topic].append(CODEC.decode(topic, value))

    def land_later(self, request):
        self._late.insert(self.rng.randint(0, len(self._late)), request)

    def share_out(self):
        """As a group does with a record that came after its partition's worker had drained."""
        owned = {partition for worker in self.owners for partition in worker.partitions}
        for partition in set(PARTITIONS) - owned:
            if any(self.committed[t, partition] < len(self.topics[t, partition]) for t in INPUTS):
                self._start_workers((partition,))

    def strikes(self, fault, weight=1):
        struck = self._faults_left and self.rng.random() < weight * self._fault_chance
        if struck:
            self._faults_left -= 1
            self.faults[fault] += 1
        return struck

    def spawn(self, worker, work):
        self._tasks.append((worker, greenlet(work, self._scheduler)))

    def wait(self):
        self._scheduler.switch()

    def pause(self, worker, in_store):
        if self.strikes("crash"):
            self._retire(worker)
        elif worker in self.owners and self.strikes("frozen owner", 3 if in_store else 1):
            worker.asleep_until = self._turn + self.rng.choice([0, 3, 10, 30, 300])
            self._replace(worker)
        elif worker in self.owners and not worker.leaving and self.strikes("handover"):
            worker.leaving = True
        elif self.rng.random() < 0.5:
            return
        self.wait()

    def _stand_in_for_kafka_and_time(self):
        patch, rng = self._patch, self.rng
        patch(consumer, "Consumer", lambda _: kafka.Consumer(self._running))
        patch(publisher, "Producer", lambda config: self._running.new_producer(config))
        clock = SimpleNamespace(
            monotonic=lambda: self._turn * self._seconds_per_turn,
            time_ns=lambda: self._now_us() * 1000,
        )
        for module in (consumer, horizon, intake, lag, load, session, timekeeper):
            patch(module, "time", clock)
        for module in (checkpoint, consumer):
            patch(module, "log", SILENT)
        for module in (consumer, session):
            patch(module, "Codec", lambda _: CODEC)
        # So that these small books meet backlogs and full caches too.
        patch(load, "BACKLOG_EVENTS", rng.choice([3, 4096]))
        patch(load, "FAR_BEHIND_RECORDS", rng.choice([2, 10_000]))
        patch(load, "BACKLOG_SECONDS", 5)
        patch(engine, "USERS_WOKEN_GENTLY", 1)
        patch(stepper, "BACKFILL_PAUSE_SECONDS", rng.choice([0, 1, 30]))
        for name in ("CORRECTION_SECONDS", "LATE_EVENT_SECONDS"):
            patch(stepper, name, rng.choice([0.1, getattr(stepper, name)]))
        patch(engine, "AccountCache", lambda *needs: AccountCache(*needs[:2], self.cache_bytes))

    def _run_tasks(self):
        rng = self.rng
        while self._tasks:
            self._turn += 1
            assert self._turn < MAX_TURNS, "the workers never finished"
            if not self.input_ended and rng.random() < 0.3:
                self._send(rng.choice([1, 2, 10]))
            if self._late and rng.random() < 0.1:
                self._late.pop()()
            worker, task = entry = rng.choice(self._tasks)
            self._running = worker
            if worker.dead:
                task.throw()
            elif worker.asleep_until <= self._turn:
                task.switch()
            if task.dead:
                self._tasks.remove(entry)

    def _now_us(self):
        return micros_of(self.calendar.start(self.today + 1)) - 1

    def _send(self, count):
        rng = self.rng
        for _ in range(min(count, len(self._unsent))):
            event = self._unsent.pop()
            self._produce(ACCOUNT_INPUTS[event.identity[0]], event)
            ahead = rng.random() < 0.1  # a producer's clock may be a day fast
            self.today = max(self.today, self.calendar.day_at(event.at_us) - ahead)
            if event.identity[0] == TRANSACTION_TAG and rng.random() < 0.05:
                self.reports.append(FraudReported(event.transaction_id, event.user_id, event.at_us))
                self._produce(FRAUD_REPORTS, self.reports[-1])
            if rng.random() < self._junk_chance:
                self.junked.add(event.user_id)
                self._append(REPAYMENTS, self._partition_for(event.user_id), b"junk", event.user_id)
            if rng.random() < self._erasure_chance and event.user_id not in self.erased:
                self._erase(event.user_id)
        if not self._unsent:
            self.today, self.input_ended = self._last_day, True

    def _produce(self, topic, event):
        [value] = CODEC.encode(topic, [record_of(event)])
        self._append(topic, self._partition_for(event.user_id), value, event.user_id)

    def _erase(self, user_id):
        self.erased.add(user_id)
        self.connect().erase(user_id, encode_erasure(LATEST_US))
        for topic in (TRANSACTIONS, FRAUD_REPORTS):
            self._append(topic, self._partition_for(user_id), None, user_id, {ERASED: b"1"})

    def _partition_for(self, user_id):
        """A producer with another partitioner still keeps each user's records in order."""
        return (murmur2(user_id.encode(), len(PARTITIONS)) + self._misplaces) % len(PARTITIONS)

    def _append(self, topic, partition, value, key, headers=None):
        key, headers = (
            key if isinstance(key, bytes) else key.encode(),
            list((headers or {}).items()),
        )
        self.topics[topic, partition].append(
            {"value": value, "key": key, "headers": headers or None}
        )

    def _start_workers(self, partitions):
        for share in self.rng.choice([[partitions], [(each,) for each in partitions]]):
            worker = Worker(self, share)
            self.owners.append(worker)
            self.spawn(worker, lambda worker=worker: self._live(worker))

    def _live(self, worker):
        try:
            worker.run()
        except UnavailableError:
            self._retire(worker)
        else:
            if worker.leaving:
                self._replace(worker)
            elif worker in self.owners:
                self.owners.remove(worker)

    def _retire(self, worker):
        worker.die()
        self._replace(worker)

    def _replace(self, worker):
        if worker in self.owners:
            self.owners.remove(worker)
            self._start_workers(worker.partitions)
