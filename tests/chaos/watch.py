"""Watches the scores from outside, as a subscriber would."""

import threading
import time

from confluent_kafka import Consumer, TopicPartition

from duecast.schemas import SCORES
from duecast.streams.kafka import Topics, make_client

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 180


class ScoreWatch(threading.Thread):
    """All topics share keys and a partition count, so a score's partition is its input's."""

    def __init__(self, settings):
        super().__init__(daemon=True)
        topics = Topics(settings)
        ends = topics.end_offsets([(topics.name(SCORES), p) for p in range(topics.ensure())])
        self._heard = {partition: time.monotonic() for _, partition in ends}
        self._longest, self._closing = 0.0, False
        own = {"group.id": "watch", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        self._consumer = make_client(Consumer, settings, own)
        self._consumer.assign([TopicPartition(*at, end) for at, end in ends.items()])
        self.start()

    def run(self):
        while not self._closing:
            for message in self._consumer.consume(10_000, POLL_SECONDS):
                if not message.error():
                    now, partition = time.monotonic(), message.partition()
                    self._longest = max(self._longest, now - self._heard[partition])
                    self._heard[partition] = now
        self._consumer.close()

    def reset(self):
        self._longest = 0.0

    def longest_silence(self, until, check):
        """Of any partition since the reset. It waits for each to score after `until()` holds."""
        started, held_since = time.monotonic(), None
        while held_since is None or min(self._heard.values()) <= held_since:
            time.sleep(POLL_SECONDS)
            check()
            assert time.monotonic() - started < PATIENCE_SECONDS, "scoring did not start again"
            if held_since is None and until():
                held_since = time.monotonic() + 2 * POLL_SECONDS
        return self._longest

    def close(self):
        self._closing = True
        self.join()
