"""Compares what came through the faults with a fault-free run of the embedded engine."""

from collections import defaultdict
from contextlib import closing
from itertools import chain
from operator import attrgetter, itemgetter

from duecast.core.calendar import Calendar, date_of
from duecast.engine.embedded import CallbackPublisher, replay
from duecast.inference.local import LocalPredictor
from duecast.schemas import OUTCOMES, SCORES, WARNINGS
from duecast.state.accounts import load_account
from duecast.state.cassandra import CassandraStore
from duecast.state.sqlite import SqliteStore
from tests.faults import checks
from tests.faults.checks import grouped, highest
from tests.faults.oracle import Expected, first_of_each_version

# The shape of a batch moves the model's last digits, and so at times a score by one point.
TOLERANCES = {"score": 1, "potential_risk": 1e-4, "actual_risk": 1e-9, "p_late_30": 1e-4}
FIELDS = (
    *TOLERANCES,
    "open_amount",
    "other_open_amounts",
    "credit_balance",
    "days_past_due",
    "status",
    "thin_file",
)
by_user = itemgetter("user_id")


def compare(deployment, sent, model):
    """Raises at the first difference. Returns what was counted."""
    settings = deployment.settings
    calendar, (accepted, _) = Calendar(settings.zone), first_of_each_version(sent)
    last_day = max(calendar.day_at(event.at_us) for event in accepted)
    right, right_store = _fault_free_run(accepted, model, settings, last_day)

    assert not deployment.read("dead-letter"), "there are dead letters"
    records = {t: deployment.read(t) for t in (SCORES, WARNINGS, OUTCOMES)}
    updates, warnings, outcomes = (grouped(each, by_user) for each in records.values())
    histories = grouped(accepted, attrgetter("user_id"))
    with closing(CassandraStore(settings)) as store, closing(right_store):
        assert {user_id for user_id, _ in store.scan()} == histories.keys(), "the users differ"
        for user_id, events in histories.items():
            expected = Expected(events, settings.zone, date_of(last_day))
            account = checks.check_events(store, user_id, calendar, events, expected)
            profile = load_account(right_store, user_id, calendar).profile
            assert _as_sent(account.profile) == _as_sent(profile), (
                f"user {user_id}'s account differs"
            )

            checks.check_update_ids(user_id, updates[user_id], events, settings.zone)
            ids = {update["id"] for update in updates[user_id]}
            assert right.ids[user_id] <= ids, f"an update of user {user_id} is missing"
            fields = {name: right.latest[user_id][name] for name in FIELDS}
            for update in highest(updates[user_id]):
                checks.check_fields(f"user {user_id}'s last update", update, fields, TOLERANCES)
                checks.check_standing_warnings(update["active_warnings"], expected)
            checks.check_outcomes(outcomes[user_id], expected)
            checks.check_standing_warnings(account.record.warnings.active, expected)
            checks.check_warnings(account.record.warnings, warnings[user_id], expected)

    outputs = [record["id"] for topic in records.values() for record in topic]
    return {
        "events": len(sent),
        "users": len(histories),
        "outputs": len(set(outputs)),
        "repeated outputs": len(outputs) - len(set(outputs)),
    }


def _as_sent(profile):
    """When a backdated event became known depends on the order of arrival."""
    for debt in (*profile.debts.values(), *(profile.forgiven or {}).values()):
        debt.transaction.recorded_at_us = None
    for event in chain.from_iterable((profile.waiting or {}).values()):
        event.recorded_at_us = None
    return profile


class _Updates:
    def __init__(self):
        self.ids, self.latest = defaultdict(set), {}

    def receive(self, topic, records):
        for update in records if topic == SCORES else ():
            self.latest[update["user_id"]] = update
            if update["cause"] != "clock":  # which days need one depends on the order of arrival
                self.ids[update["user_id"]].add(update["id"])


def _fault_free_run(events, model, settings, last_day):
    updates, store = _Updates(), SqliteStore()
    in_order = sorted(events, key=attrgetter("order"))
    replay(
        in_order,
        LocalPredictor(model),
        CallbackPublisher(updates.receive),
        settings,
        store,
        last_day,
    )
    return updates, store
