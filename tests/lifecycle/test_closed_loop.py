"""Drift, retraining, shadow, promotion and rollback, by the commands, on the real servers."""

import json
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from itertools import groupby

import pytest

from duecast.client import Client
from duecast.core.calendar import day_number
from duecast.inference.pointer import read_pointer
from duecast.ledger.events import events_by_user, ledger_events
from duecast.ledger.simulate import END, simulate_book
from duecast.models.delay.info import DELAY
from duecast.models.delay.train import train_model
from duecast.models.folder import read_info
from duecast.schemas.records import Transaction
from duecast.state.format import decode_account
from duecast.streams.kafka import Topics
from tests.support.events import UTC_CALENDAR
from tests.support.servers import wait_for

pytestmark = pytest.mark.servers

# In days before the book's end.
TRAINED, SHIFT, RETRAINED, SHADOWED, PROMOTED = 570, 480, 240, 150, 40


def moment(days_back):
    return UTC_CALENDAR.start(day_number(END) - days_back)


class Feed:
    """Publishes a book a stretch at a time."""

    def __init__(self, deployment, store, ledger):
        Topics(deployment.settings).ensure()
        self.deployment, self.store, self.client = deployment, store, Client(deployment.settings)
        self.unsent, self.sent = deque(ledger_events(ledger)), []

    def send(self, events):
        self.client.send(*events)
        self.client.flush()
        self.sent += events

    def catch_up(self, days_back):
        end = moment(days_back)
        self.send(
            [self.unsent.popleft() for _ in range(sum(each.at < end for each in self.unsent))]
        )
        user_ids = {event.user_id for event in self.sent}
        wait_for(lambda: stored_events(self.store, user_ids) == len(self.sent), 180)

    def extra_draws(self, count):
        """Load that no measure judges, because it falls due after the book's end."""
        at, numbers = (
            self.sent[-1].at,
            range(len(self.sent), len(self.sent) + count),
        )
        return [
            Transaction(f"x{n}", f"x{n % 500}", at, Decimal(5), "USD", moment(-99)) for n in numbers
        ]

    @contextmanager
    def flowing(self):
        """Up to 300 events a second, all through the block and until workers see its effect."""
        stop = threading.Event()

        def flow():
            while not stop.wait(0.1):
                self.send(self.extra_draws(30))

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(flow)
            try:
                yield
                time.sleep(1.5)
            finally:
                stop.set()
            sending.result()


def stored_events(store, user_ids):
    time.sleep(0.4)  # leaves the processor to the worker
    return sum(decode_account(stored)[0].event_count for stored in store.load(user_ids).values())


def test_a_shift_is_seen_and_a_better_model_takes_over_with_no_event_lost(
    deployment, store, tmp_path
):
    def command(*arguments):
        return deployment.run(*arguments).stdout

    def health():
        return json.loads(command("monitor", "--json"))

    ledger = simulate_book(
        500, seed=2, days=900, mean_transactions=24, shift=END - timedelta(SHIFT)
    )
    past = events_by_user(ledger, moment(TRAINED))
    old = train_model(past, moment(TRAINED), UTC_CALENDAR, tmp_path / "old").model_version
    command("model", "promote", tmp_path / "old")
    feed = Feed(deployment, store, ledger)
    with (tmp_path / "worker.log").open("w") as log:
        worker = deployment.start_worker("--clock", "events", log=log)

    feed.catch_up(SHIFT)
    assert health()["verdict"] == f"Model {old} shows no drift."
    feed.catch_up(RETRAINED)
    assert health()["verdict"].startswith(f"Model {old} has drifted.")

    printed = command("retrain", "--out", tmp_path / "new")
    new = read_info(tmp_path / "new", DELAY).model_version
    assert f"Model {new} is better than model {old}." in printed
    assert f"is better than model {old}" in (tmp_path / "new-card.html").read_text()
    assert read_pointer(store, DELAY).serving == old

    with feed.flowing():
        command("model", "shadow", tmp_path / "new")
    feed.catch_up(SHADOWED)
    with feed.flowing():
        command("model", "promote", new)
    feed.catch_up(PROMOTED)
    assert command("model", "list") == f"{new}  serving   loaded\n{old}  previous  loaded\n"
    with feed.flowing():
        command("model", "rollback")
    feed.catch_up(-1)

    live = health()
    [trial] = live["shadows"]
    assert (trial["challenger"], trial["incumbent"], trial["finding"]) == (new, old, "better")

    assert worker.poll() is None
    assert "starting again" not in (tmp_path / "worker.log").read_text()
    assert deployment.read("dead-letter") == []
    updates = [each for each in deployment.read("score-updated") if each["cause"] != "clock"]
    assert len({each["id"] for each in updates}) == len(updates) == len(feed.sent)
    made_by = {u["transaction_id"]: u["model_version"] for u in updates if u["predicted_delay"]}
    in_order = [made_by[e.transaction_id] for e in feed.sent if isinstance(e, Transaction)]
    runs = [(version, len(list(run))) for version, run in groupby(in_order)]
    # Partitions cross each switch at slightly different events, which leaves some short runs.
    long_runs = (version for version, length in runs if length > 300)
    assert [version for version, _ in groupby(long_runs)] == [old, new, old]
    outcomes = deployment.read("retraining-outcomes")
    assert all(each["model_version"] == made_by[each["transaction_id"]] for each in outcomes)
    assert {each["shadow_version"] for each in outcomes} == {None, new}
