"""A steady, bounded stream of events, in whose time a day passes every few seconds.

On the wall clock they are history, and so all of them are late.
"""

import threading
import time
from itertools import count

from msgspec.structs import replace

from duecast.client import Client
from duecast.core.events import FraudReported, TransactionCreated
from duecast.core.units import DAY_US
from duecast.errors import UnavailableError
from duecast.schemas.records import record_of
from tests.faults.books import in_arrival_order, user_events, with_repeats

BURST_SECONDS = 0.1
USERS_PER_WAVE, WAVE_DAYS, WAVES_PER_USER = 300, 2, 20


def waves(rng):
    """Each user is busy for some waves and then falls silent, often in debt."""
    for wave in count():
        events = []
        for user in range(USERS_PER_WAVE):
            user_id = f"{user}-{(wave + user) // WAVES_PER_USER}"
            transactions = rng.choice([1, 2, 4]) if user else 40  # one user fills an archive
            events += user_events(rng, user_id, WAVE_DAYS, transactions)
        events = [_moved(event, wave) for event in with_repeats(rng, events)]
        yield from in_arrival_order(rng, events, late_days=1)


def _moved(event, wave):
    changes = {}
    for name in ("transaction_id", "repayment_id", "amendment_id", "reverses"):
        if value := getattr(event, name, None):
            changes[name] = f"{wave}:{value}"
    if parts := getattr(event, "allocations_e4", None):
        changes["allocations_e4"] = {f"{wave}:{name}": part for name, part in parts.items()}
    for name in ("at_us", "due_at_us"):
        if value := getattr(event, name, None):
            changes[name] = value + wave * WAVE_DAYS * DAY_US
    return replace(event, **changes)


class Load(threading.Thread):
    """Sends as a payment system should: again and again until Kafka confirms."""

    def __init__(self, settings, rng, events_per_second):
        super().__init__(daemon=True)
        self.sent, self.reports = [], []
        self._settings, self._events = settings, waves(rng)
        self._burst_size = round(events_per_second * BURST_SECONDS)
        self._finishing, self._abandoned, self._complete = threading.Event(), False, False

    def run(self):
        client = Client(self._settings)
        while not self._finishing.is_set():
            next_burst = time.monotonic() + BURST_SECONDS
            burst = [next(self._events) for _ in range(self._burst_size)]
            drawn = [event for event in burst if type(event) is TransactionCreated][:1]
            reports = [FraudReported(e.transaction_id, e.user_id, e.at_us) for e in drawn]
            while not self._abandoned:
                try:
                    client.send(*map(record_of, burst + reports))
                    client.flush()
                    break
                except UnavailableError:
                    time.sleep(BURST_SECONDS)
            self.sent += burst
            self.reports += reports
            self._finishing.wait(next_burst - time.monotonic())
        self._complete = not self._abandoned

    def finish(self):
        self._finishing.set()
        self.join(120)
        assert self._complete, "the load did not reach Kafka"

    def close(self):
        self._abandoned = True
        self._finishing.set()
        self.join()
