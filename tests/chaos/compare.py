"""Compares what came through the faults with a fault-free run of the embedded engine."""

from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain
from operator import attrgetter, itemgetter

from duecast.core.aging import aging_of
from duecast.core.calendar import Calendar, date_of
from duecast.engine.embedded import CallbackPublisher, replay
from duecast.engine.estimates import assess_profiles
from duecast.engine.outputs import as_outputs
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


def compare(deployment, load, erased, model, clock):
    """Raises at the first difference. Returns what was counted."""
    settings, sent = deployment.settings, load.sent
    calendar, (accepted, _) = Calendar(settings.zone), first_of_each_version(sent)
    last_day = max(calendar.day_at(event.at_us) for event in accepted)
    last_day = calendar.day(datetime.now(UTC)) if clock == "wall" else last_day
    accepted = [event for event in accepted if event.user_id not in erased]
    predictor = LocalPredictor(model)
    right, right_store = _fault_free_run(accepted, predictor, settings)

    assert not deployment.read("dead-letter"), "there are dead letters"
    records = {t: deployment.read(t) for t in (SCORES, WARNINGS, OUTCOMES)}
    updates, warnings, outcomes = (grouped(each, by_user) for each in records.values())
    histories = grouped(accepted, attrgetter("user_id"))
    with closing(CassandraStore(settings)) as store, closing(right_store):
        assert {user_id for user_id, _ in store.scan()} == histories.keys() | erased, (
            "the users differ"
        )
        for user_id in erased:
            assert load_account(store, user_id, calendar).record.erased_at_us
            assert updates[user_id][-1].get("erased"), f"user {user_id} was scored after erasure"
        reports = grouped(load.reports, attrgetter("user_id"))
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
            for update in highest(updates[user_id]):
                day = calendar.day(update["as_of"])
                [truth] = as_outputs(assess_profiles([(user_id, profile)], predictor, day))
                fields = {name: truth[name] for name in FIELDS}
                assert not update["incomplete"]
                assert not 0 < aging_of(profile, day).wake_day <= last_day, "an update is missing"
                checks.check_fields(f"user {user_id}'s last update", update, fields, TOLERANCES)
                checks.check_standing_warnings(update["active_warnings"], expected)
            reported = {report.transaction_id for report in reports[user_id]}
            checks.check_outcomes(outcomes[user_id], expected, reported)
            checks.check_standing_warnings(account.record.warnings.active, expected)
            checks.check_warnings(account.record.warnings, warnings[user_id], expected)

    outputs = [record["id"] for topic in records.values() for record in topic if "id" in record]
    return {
        "events": len(sent),
        "users": len(histories),
        "erased": len(erased),
        "fraud reports": len(load.reports),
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
        self.ids = defaultdict(set)

    def receive(self, topic, records):
        for update in records if topic == SCORES else ():
            if update["cause"] != "clock":  # which days need one depends on the order of arrival
                self.ids[update["user_id"]].add(update["id"])


def _fault_free_run(events, predictor, settings):
    updates, store = _Updates(), SqliteStore()
    in_order = sorted(events, key=attrgetter("order"))
    replay(in_order, predictor, CallbackPublisher(updates.receive), settings, store)
    return updates, store
