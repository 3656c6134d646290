"""A simulated worker: the real engine and store, with a chance of a fault at every call out."""

from duecast.engine.cache import AccountCache
from duecast.engine.engine import Engine, Run
from duecast.engine.outputs import as_outputs
from duecast.errors import UnavailableError
from tests.faults.oracle import HistoryPredictor
from tests.faults.tables import run_all


class Worker:
    """It is also its engine's predictor, publisher and saver."""

    model_version = HistoryPredictor.model_version

    def __init__(self, world, partitions):
        self.world, self.rng, self.partitions = world, world.rng, partitions
        self.asleep_until, self.dead, self.leaving = 0, False, False
        self._unconfirmed = []

    def run(self):
        """Returns once all input is done or it was asked to leave."""
        world, rng = self.world, self.rng
        store = world.connect(self._carry)
        engine = Engine(
            store, self, self, world.settings, replay=world.replay, saver=rng.choice([self, None])
        )
        engine.cache = AccountCache(store, engine.calendar, world.cache_bytes)
        engine.claim(self.partitions)
        self.step()
        offsets = {at: offset for at, offset in world.committed.items() if at[0] in self.partitions}
        drained = False
        while not (drained or self.leaving):
            self.step()
            ended, today = world.input_ended, world.today
            runs = [self._read(partition, offsets) for partition in self.partitions]
            unread = {at[0] for at, offset in offsets.items() if offset < len(world.topics[at])}
            drained = ended and not unread
            for run, position, _ in engine.process(runs, today):
                self._unconfirmed.append(("dead-letter", runs[run].events[position]))
            for partition in self.partitions:
                waits = partition not in unread and engine.clocks[partition].waits_for(today)
                if waits and (drained or not world.replay):
                    engine.advance(partition, today)
            if rng.random() < 0.3:
                engine.cache.pack()
            if not engine.saving and rng.random() < world.checkpoint_chance:
                self._checkpoint(engine, offsets)
        self._checkpoint(engine, offsets)
        engine.wait_until_saved()

    def step(self, can_fail=False, in_store=False):
        """Others may run here, and this worker may be killed or frozen."""
        self.world.pause(self, in_store)
        if can_fail and self.world.strikes("failed call"):
            raise UnavailableError("no answer")

    def die(self):
        self.dead = True
        lost = self.rng.random()
        self.world.deliver(each for each in self._unconfirmed if self.rng.random() > lost)

    def predict(self, batches):
        self.step(can_fail=True)
        return HistoryPredictor().predict(batches)

    def publish(self, topic, records):
        if records:
            self._unconfirmed += [(topic, record) for record in as_outputs(records)]
            self.step(can_fail=True)

    def confirm(self):
        self.step(can_fail=True)
        self.world.deliver(self._unconfirmed)
        self._unconfirmed = []

    def submit(self, work):
        return _BackgroundSave(self, work)

    def _read(self, partition, offsets):
        """Each topic keeps its order. How the two interleave differs on every reading."""
        topics, rng, events = self.world.topics, self.rng, []
        lanes = [(partition, "transactions"), (partition, "repayments")]
        by_time = rng.random() < 0.5
        for _ in range(rng.randint(1, self.world.settings.batch_records)):
            heads = {at: topics[at][offsets[at]] for at in lanes if offsets[at] < len(topics[at])}
            if not heads:
                break
            lane = min(heads, key=lambda at: heads[at].at) if by_time else rng.choice([*heads])
            events.append(heads[lane])
            offsets[lane] += 1
        return Run(partition, events, offsets[lanes[1]] < len(topics[lanes[1]]))

    def _checkpoint(self, engine, offsets):
        reached = dict(offsets)

        def commit():
            self.step(can_fail=True)
            self.world.committed |= reached

        engine.checkpoint(commit)

    def _carry(self, requests):
        self.step(in_store=True)
        if not self.world.strikes("partial store call", 2):
            return run_all(requests)
        for request in requests:
            self.rng.choice([lambda now: now(), self.world.land_later, lambda lost: None])(request)
        raise UnavailableError("timed out")


class _BackgroundSave:
    def __init__(self, worker, work):
        self._worker, self._work, self._done, self._error = worker, work, False, None
        worker.world.spawn(worker, self._run)

    def done(self):
        return self._done

    def result(self):
        while not self._done:
            self._worker.world.wait()
        if self._error:
            raise self._error

    def _run(self):
        try:
            self._work()
        except UnavailableError as error:
            self._error = error
        self._done = True
