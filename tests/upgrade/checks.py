"""What must hold after an upgrade in the middle of a book."""

import json
from contextlib import closing
from operator import attrgetter, itemgetter
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import astuple

from duecast.engine.outputs import account_sequence
from duecast.queries.user_data import export_user
from duecast.schemas import AMENDMENTS, CLOSED_LETTERS, DEAD_LETTERS, DECISIONS, EXPORTS, TOPICS
from duecast.state.accounts import full_history, load_account
from duecast.state.cassandra import CassandraStore
from tests.faults.checks import grouped
from tests.support.events import UTC_CALENDAR
from tests.support.servers import Deployment
from tests.upgrade.snapshot import unpack_events

FIXTURE = Path(__file__).with_name("written-by-0.1.0.tar.xz")
ERASED = "erased"


def use_priors(deployment, folder):
    deployment.options["kickstart"] = folder / "priors.json"


def check_upgrade(upgraded, stack, folder):
    """`upgraded` holds what the release left. Raises at the first fault, or returns counts."""
    use_priors(upgraded, folder)
    first, unread, rest = (unpack_events(folder / f"{n}.json") for n in ("first", "unread", "rest"))
    before = {
        topic: upgraded.read(topic)
        for topic in set(TOPICS) - {AMENDMENTS, EXPORTS, CLOSED_LETTERS, DECISIONS}
    }
    assert all(before.values()), "a topic is empty, so its records go untested"
    assert not [each for some in before.values() for each in some if "undecodable" in each]
    with closing(CassandraStore(upgraded.settings)) as store:
        assert {stored[0] for _, stored in store.scan()} == {1}
        assert load_account(store, "long", UTC_CALENDAR).record.chunk_ids
        for export in json.loads((folder / "exports.json").read_text()):
            ours = export_user(store, export["user_id"], UTC_CALENDAR)
            changed = ["sequence"]
            if load_account(store, export["user_id"], UTC_CALENDAR).profile.allocated_us:
                changed += ["status", "days_past_due", "open_amounts"]  # 0.1.0 dropped an excess
            export.get("transactions", []).sort(key=itemgetter("transaction_id"))
            ours.get("transactions", []).sort(key=attrgetter("transaction_id"))
            kept = {name: value for name, value in export.items() if name not in changed}
            assert _holds(json.loads(msgspec.json.encode(ours)), kept), export["user_id"]

    upgraded.run("repartition", upgraded.settings.partitions)  # so that silent users are scored
    for events in (rest, first):  # the first half again, as duplicates
        upgraded.publish(events)
        upgraded.drain()
    with closing(Deployment(stack.ports)) as steady:
        use_priors(steady, folder)
        for name in ("model", "fraud-model"):
            steady.run("model", "promote", folder / name, "--repository", stack.model_repository)
        steady.publish(each for each in (*first, *unread, *rest) if each.user_id != ERASED)
        steady.drain()
        users, overpaid = _check_accounts(upgraded, steady)
        updates = _check_updates(upgraded, steady, overpaid)
    assert len(upgraded.read(DEAD_LETTERS)) == len(before[DEAD_LETTERS]) == 1
    return {"users": users, "score updates": updates}


def _holds(ours, theirs):
    """With any fields that were added since."""
    if isinstance(theirs, dict):
        return all(_holds(ours.get(name), value) for name, value in theirs.items())
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_holds, ours, theirs))
    return ours == theirs


def _check_accounts(upgraded, steady):
    with (
        closing(CassandraStore(upgraded.settings)) as ours,
        closing(CassandraStore(steady.settings)) as theirs,
    ):
        assert load_account(ours, ERASED, UTC_CALENDAR).record.erased_at_us
        users = {user_id for user_id, _ in theirs.scan()}
        assert {user_id for user_id, _ in ours.scan()} == users | {ERASED}
        overpaid = set()  # 0.1.0 dropped the excess, so its forecasts and warnings were others
        for user_id in users:
            got, right = (_summary(store, user_id) for store in (ours, theirs))
            if right["profile"].allocated_us:
                overpaid.add(user_id)
                for summary in (got, right):
                    del summary["episodes"]
                    summary |= {name: set(summary[name]) for name in ("forecasts", "warnings")}
            else:
                right["forecasts"] = pytest.approx(right["forecasts"], abs=1e-3)
            for name in right:
                assert got[name] == right[name], (
                    f"{user_id} has {name} {got[name]}, not {right[name]}"
                )
    assert len(overpaid) < 10
    return len(users), overpaid


def _summary(store, user_id):
    account = load_account(store, user_id, UTC_CALENDAR)
    record, (events, forecasts) = account.record, full_history(store, account)
    one_currency = len(account.profile.exposures) == 1  # 0.1.0 scored the others for fraud too
    return {
        "events": events,
        "profile": account.profile,
        "sequence": account.sequence,
        "wake_day": record.wake_day,
        # 0.1.0 raised `score_drop` on the paper's score, and knew no `unknown_debt`.
        "warnings": {k: each for k, each in record.warnings.active.items() if k != "score_drop"},
        "episodes": {
            condition: count
            for condition, count in record.warnings.episodes.items()
            if not condition.startswith(("score_drop", "unknown_debt"))
        },
        "fraud_window": one_currency and (record.fraud_window, record.fraud_window_count),
        "forecasts": {
            (key, index): figure
            for key, made in forecasts.items()
            for index, figure in enumerate(
                (*astuple(made)[:2], made.p_late_30, made.fraud.score if one_currency else 0)
            )
        },
    }


def _check_updates(upgraded, steady, overpaid):
    ours, theirs = (
        grouped(each.read("score-updated"), itemgetter("user_id")) for each in (upgraded, steady)
    )
    assert ours.pop(ERASED)[-1] == {"user_id": ERASED, "erased": True}
    assert ours.keys() == theirs.keys()
    for user_id, updates in ours.items():
        sequences = [update["sequence"] for update in updates]
        assert sequences == sorted(set(sequences)), f"{user_id}'s sequence does not rise"
        if user_id in overpaid:
            for name in ("as_of", "open_amount", "days_past_due", "score", "status"):
                assert updates[-1][name] == theirs[user_id][-1][name], (user_id, name)
            continue
        # 0.1.0 had no updates for silence: the upgrade makes up for them with one.
        got_by_id, right_by_id = ({u["id"]: u for u in each} for each in (updates, theirs[user_id]))
        unpaired = [(got_by_id | right_by_id)[key] for key in got_by_id.keys() ^ right_by_id.keys()]
        assert {(each["cause"], each["days_past_due"]) for each in unpaired} <= {("clock", 0)}
        assert len(got_by_id.keys() - right_by_id.keys()) <= 1
        assert updates[-1].get("p_delinquent") is not None, f"{user_id} keeps the old score"
        for key in got_by_id.keys() & right_by_id.keys():
            got, right = got_by_id[key], right_by_id[key]
            for name in ("as_of", "open_amount", "days_past_due"):
                assert got[name] == right[name], (user_id, name)
            if got.get("trust_scf_score") is None:  # 0.1.0's `score` was the paper's
                got["trust_scf_score"] = got["score"]
                assert got["sequence"] <= right["sequence"]
            else:
                assert (got["score"], got["status"]) == (right["score"], right["status"]), user_id
                assert account_sequence(got["sequence"]) == account_sequence(right["sequence"])
            # A batch's shape moves the transformer's last digits.
            assert abs(got["trust_scf_score"] - right["trust_scf_score"]) <= 1
    return sum(map(len, ours.values()))
