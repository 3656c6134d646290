"""A simulated worker: the real session on servers in memory, any call to which can fail."""

from types import SimpleNamespace

from duecast.errors import UnavailableError
from duecast.streams.metrics import Health
from duecast.streams.servers import Servers
from duecast.streams.session import Session
from tests.faults import kafka
from tests.faults.oracle import HistoryPredictor
from tests.faults.tables import run_all


class Worker:
    """It is also its session's model, executors and view of the topics' ends."""

    model_version, shadow_version = HistoryPredictor.model_version, None
    scorecard = HistoryPredictor.scorecard

    def __init__(self, world, partitions):
        self.world, self.rng, self.partitions = world, world.rng, partitions
        self.asleep_until, self.dead, self.leaving = 0, False, False
        self._producers = []

    def run(self):
        """Calls what the agents and timers do. Returns when all is done or it must leave."""
        world, no_fraud = self.world, SimpleNamespace(scorer=lambda: None)
        store = world.connect(self._carry)
        servers = Servers(self, world.partition_count, store, self, self, None, self, no_fraud)
        session = Session(world.settings, servers, Health(60), world.replay, drain=False)

        def through_the_stages(parts):
            for applied in parts:
                session.publish(session.predict(applied))

        while True:
            session._timekeeper._drain = world.input_ended
            world.share_out()
            batch = session.fetch()
            through_the_stages(session.apply(batch))
            if self.leaving:
                session.finish()
                return
            if self.rng.random() < 0.7:
                through_the_stages(session.keep_time())
            if self.rng.random() < 0.7:
                session.checkpoint_if_due()
            if session.is_drained:
                for partition in self.partitions if world.replay else ():
                    through_the_stages(session._engine.advance(partition, world.today))
                if session.finish():
                    return

    def step(self, can_fail=False, in_store=False):
        """Others may run here, and this worker may be killed or frozen."""
        self.world.pause(self, in_store)
        if can_fail and self.world.strikes("failed call"):
            raise UnavailableError("no answer")

    def check_still_a_member(self):
        if self not in self.world.owners:
            raise UnavailableError("its partitions have gone to another")

    def die(self):
        self.dead = True
        for producer in self._producers:
            producer.lose_some()
            self.world.deliver(producer.unsent)

    def new_producer(self, config):
        self._producers.append(kafka.Producer(self, config["on_delivery"]))
        return self._producers[-1]

    def predict(self, batches):
        self.step(can_fail=True)
        return HistoryPredictor().predict(batches)

    def end_offsets(self, positions):
        self.step(can_fail=True)
        return {at: len(self.world.topics[at]) for at in positions}

    def name(self, topic):
        return topic

    def submit(self, work, *arguments):
        return _InBackground(self, lambda: work(*arguments))

    def _carry(self, requests):
        self.step(in_store=True)
        if not self.world.strikes("partial store call", 2):
            return run_all(requests)
        for request in requests:
            self.rng.choice([lambda now: now(), self.world.land_later, lambda lost: None])(request)
        raise UnavailableError("timed out")


class _InBackground:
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
        return self._result

    def _run(self):
        try:
            self._result = self._work()
        except UnavailableError as error:
            self._error = error
        self._done = True
