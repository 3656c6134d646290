"""Kafka's clients in memory, under the worker's real consumer and publisher."""

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from duecast.schemas import INPUTS

END = KafkaError(KafkaError._PARTITION_EOF)


class Consumer:
    """Each partition keeps its order. How they interleave differs on every reading."""

    def __init__(self, worker):
        self._worker, self._world, self._rng = worker, worker.world, worker.rng
        self._next, self._told_of_end, self._paused = None, set(), set()
        self._is_out = False

    def subscribe(self, _, on_assign, on_revoke, on_lost):
        self._on_assign, self._on_revoke, self._on_lost = on_assign, on_revoke, on_lost

    def assign(self, starts):
        self._next = {(each.topic, each.partition): each.offset for each in starts}
        self._told_of_end = set()

    def committed(self, wanted, _):
        committed = self._world.committed
        return [
            TopicPartition(*at, committed[at]) for at in ((e.topic, e.partition) for e in wanted)
        ]

    def consume(self, limit, _):
        self._worker.step()
        self._rebalance()
        messages, topics = [], self._world.topics
        for _ in range(min(limit, self._rng.choice([0, 1, 3, 20]))):
            unread = [at for at, offset in self._next.items() if offset < len(topics[at])]
            unread += [at for at in self._next if at not in self._told_of_end]
            if unread := [at for at in unread if at not in self._paused]:
                messages.append(self._read(self._rng.choice(unread)))
        return messages

    def poll(self, seconds):
        return next(iter(self.consume(1, seconds)), None)

    def get_watermark_offsets(self, at, cached):
        return 0, len(self._world.topics[at.topic, at.partition])

    def pause(self, partitions):
        self._paused |= {(each.topic, each.partition) for each in partitions}

    def resume(self, partitions):
        self._paused -= {(each.topic, each.partition) for each in partitions}

    def commit(self, offsets, asynchronous):
        self._worker.step()
        if self._world.strikes("refused commit", 3):
            raise KafkaException(KafkaError(KafkaError.REBALANCE_IN_PROGRESS))
        self._world.committed |= {(each.topic, each.partition): each.offset for each in offsets}
        return offsets

    def _rebalance(self):
        if self._worker.leaving:
            self._on_revoke()
            self._next = {}
        elif self._next and not self._is_out and self._world.strikes("lost group"):
            self._on_lost()
            self._next, self._is_out = {}, True
        elif self._next is None or (
            self._rng.random() < 0.05 if self._is_out else self._world.strikes("rebalance")
        ):
            if self._next and not self._is_out:
                self._on_revoke()
            self._is_out = False
            self._worker.check_still_a_member()
            self._on_assign(
                self, [TopicPartition(t, p) for t in INPUTS for p in self._worker.partitions]
            )

    def _read(self, at):
        offset, records = self._next[at], self._world.topics[at]
        where = {"topic": at[0], "partition": at[1], "offset": offset}
        if offset == len(records):
            self._told_of_end.add(at)
            return Message(**where, error=END)
        self._told_of_end.discard(at)
        self._next[at] += 1
        return Message(**where, **records[offset])


class Producer:
    def __init__(self, worker, on_delivery):
        self._worker, self._on_delivery, self.unsent = worker, on_delivery, []

    def produce(self, topic, value, key, partition=None, headers=None):
        self.unsent.append((topic, value, key, partition, headers))

    def poll(self, _):
        self._worker.step()

    def flush(self, _):
        self._worker.step()
        if self.unsent and self._worker.world.strikes("failed delivery", 3):
            self.lose_some()
            self._on_delivery(KafkaError(KafkaError._MSG_TIMED_OUT), None)
        self._worker.world.deliver(self.unsent)
        self.unsent = []
        return 0

    def lose_some(self):
        rng = self._worker.rng
        lost, broken = rng.random(), set()  # an idempotent producer leaves no hole in a partition

        def is_kept(topic, _, key, partition, __):
            if rng.random() < lost:
                broken.add((topic, key if partition is None else partition))
            return (topic, key if partition is None else partition) not in broken

        self.unsent = [each for each in self.unsent if is_kept(*each)]
