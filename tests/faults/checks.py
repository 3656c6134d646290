"""What must hold of the store and the output topics, whatever went wrong on the way."""

from collections import Counter, defaultdict
from operator import itemgetter

from msgspec.structs import asdict, replace

from duecast.config import Settings
from duecast.core.account import Account
from duecast.core.aging import aging_of
from duecast.core.calendar import date_of
from duecast.engine.estimates import assess_profiles
from duecast.schemas.codec import Codec
from duecast.state.accounts import full_history, load_account, open_archive
from tests.faults.oracle import Expected, HistoryPredictor, first_of_each_version

CODEC = Codec(Settings())
TOLERANCES = {
    "trust_scf_score": 0.51,
    "actual_risk": 1e-6,
    "potential_risk": 1e-6,
    "p_late_30": 1e-6,
}


def check_world(world):
    accepted, refused = first_of_each_version(
        [e for e in world.arrivals if e.user_id not in world.erased]
    )
    letters = [each for each in world.outputs["dead-letter"] if each["user_id"] not in world.erased]
    junked = {each["user_id"] for each in letters if each["value"] == b"junk"}
    letters = [CODEC.decode_event(e["topic"], e["value"]) for e in letters if e["value"] != b"junk"]
    assert all(event in letters for event in refused), "a conflicting event was not refused"
    assert all(event in refused for event in letters), "a good event was refused"
    assert junked == world.junked - world.erased
    store = world.connect()
    updates, warnings, outcomes = (
        grouped(world.outputs[topic], itemgetter("user_id"))
        for topic in ("score-updated", "early-warning", "retraining-outcomes")
    )
    for user_id in world.erased:
        assert load_account(store, user_id, world.calendar).record.erased_at_us
        assert {"user_id": user_id, "erased": True} in updates[user_id]
    for user_id, events in grouped(accepted, lambda event: event.user_id).items():
        expected = Expected(events, world.settings.zone, date_of(world.today))
        account = check_events(store, user_id, world.calendar, events, expected)
        [stored] = assess_profiles([(user_id, account.profile)], HistoryPredictor(), world.today)
        check_fields(f"user {user_id}'s account", asdict(stored), expected.assessment())
        check_money(asdict(stored), expected)
        check_update_ids(user_id, updates[user_id], events, world.settings.zone)
        for update in highest(updates[user_id]):
            check_fields(f"user {user_id}'s last update", update, expected.assessment())
            day = world.calendar.day(update["as_of"])
            if day == world.today:
                assert update["score"] == stored.score, f"user {user_id}'s last score differs"
            check_standing_warnings(update["active_warnings"], expected)
            assert update["active_warnings"] == list(account.record.warnings.active)
            conflicts = [each for each in refused if each.user_id == user_id]
            if user_id in junked or not conflicts or any(is_last(e, events) for e in conflicts):
                assert update["incomplete"] == (user_id in junked or bool(conflicts))
        check_sequences(user_id, updates[user_id])
        reported = {each.transaction_id for each in world.reports if each.user_id == user_id}
        check_outcomes(outcomes[user_id], expected, reported)
        check_standing_warnings(account.record.warnings.active, expected)
        check_warnings(account.record.warnings, warnings[user_id], expected)
        wake_day = aging_of(account.profile, world.today).wake_day
        if wake_day or account.record.wake_day:
            assert account.record.wake_day > world.today, "an alarm was missed"


def is_last(conflict, events):
    """Only a higher revision makes a conflict good."""
    return all(e.revision <= conflict.revision for e in events if e.identity == conflict.identity)


def check_sequences(user_id, updates):
    figures = itemgetter("score", "status", "open_amount", "days_past_due", "incomplete")
    for same in grouped(updates, itemgetter("sequence")).values():
        assert len(set(map(figures, same))) == 1, f"two scores of user {user_id} share a sequence"


def grouped(records, key):
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


def highest(records):
    """A consumer may keep any of the records that share the highest sequence."""
    top = max((record["sequence"] for record in records), default=None)
    return [record for record in records if record["sequence"] == top]


def check_events(store, user_id, calendar, events, expected):
    account = load_account(store, user_id, calendar)
    assert account, f"user {user_id} has no account"
    history, forecasts = full_history(store, account)
    in_order = sorted(events, key=lambda event: (event.order, event.revision))
    as_sent = [replace(event, recorded_at_us=None) for event in history]
    assert as_sent == in_order, f"user {user_id}'s events differ"
    refolded = Account.refolded(user_id, calendar, account.record, open_archive(store, user_id, {}))
    assert refolded.profile == account.profile
    assert refolded.fold.corrections == account.fold.corrections
    assert not account.record.has_unsent, f"user {user_id} has unsent outputs"
    assert not account.record.backfill, f"user {user_id}'s backfill never ended"
    assert account.record.event_count == len(events), f"user {user_id}'s events were miscounted"
    assert forecasts.keys() >= expected.loans.keys(), f"user {user_id}'s forecasts are incomplete"
    assert account.fold.unmatched == refolded.fold.unmatched == expected.unknown_debts
    return account


def check_fields(subject, actual, expected, tolerances=TOLERANCES):
    for name in sorted(expected.keys() & actual.keys()):
        got, right = actual[name], expected[name]
        close = abs(got - right) <= tolerances[name] if name in tolerances else got == right
        assert close, f"{subject} has {name} {got}, not {right}"


def check_money(score, expected):
    """Billed less paid, credited and written off is what is open less the credit balance."""
    open_amounts = score["other_open_amounts"] | {score["currency"]: score["open_amount"]}
    credits = score["other_credit_balances"] | {score["currency"]: score["credit_balance"]}
    for currency in {*open_amounts, *credits, *(name for name, _ in expected.money)}:
        cleared = sum(expected.money[currency, k] for k in ("payment", "credit_note", "write_off"))
        net = open_amounts.get(currency, 0) - credits.get(currency, 0)
        assert expected.money[currency, "billed"] - cleared == net, f"{currency} is not conserved"


def check_update_ids(user_id, updates, events, zone):
    """One id for each event and for each day: fewer is a loss, and more is a repeat in disguise."""
    causes = Counter(
        "correction" if e.revision else getattr(e, "kind", "transaction") for e in events
    )
    ticks = [update for update in updates if update["cause"] == "clock"]
    causes["clock"] = len({tick["as_of"].astimezone(zone).date() for tick in ticks})
    ids = Counter({update["id"]: update["cause"] for update in updates}.values())
    del ids["refusal"], ids["refusal_closed"]
    assert ids == causes, f"user {user_id}'s updates have the ids {ids}, not {causes}"


def check_outcomes(outcomes, expected, reported=frozenset()):
    frauds = {each["transaction_id"] for each in outcomes if each["outcome"] == "fraud"}
    assert frauds == reported, "a fraud report has no outcome"
    outcomes = [each for each in outcomes if each["outcome"] != "fraud"]
    summary = itemgetter("outcome", "delay_days", "settled_at")
    by_transaction = grouped(outcomes, itemgetter("transaction_id"))
    assert by_transaction.keys() <= {*expected.loans, *expected.voided}, "an outcome is of nothing"
    for name in expected.voided:
        assert {each["outcome"] for each in highest(by_transaction[name])} == {"cancelled"}
    for name in expected.loans:
        last, right = highest(by_transaction[name]), expected.outcome(name)
        got = {summary(each) for each in last if right or each["outcome"] != "retracted"}
        assert got == {right} - {None}, f"{name}'s last outcome is {got}, not {right}"
        assert len({outcome["id"] for outcome in last}) <= 1, f"{name}'s outcome has two ids"
        assert all(outcome["predicted_delay"] for outcome in last), f"{name}'s forecast is lost"
    for repeats in grouped(outcomes, itemgetter("id")).values():
        assert len(set(map(summary, repeats))) == 1, "two outcomes share an id"


def check_standing_warnings(conditions, expected):
    days = expected.assessment()["days_past_due"]
    due = {f"past_due_{limit}" for limit in (5, 30, 60, 90) if days > limit}
    standing = {condition for condition in conditions if condition.startswith("past_due")}
    problem = f"{sorted(standing)} stand at {days} days past due"
    assert due <= standing, problem
    assert standing <= due or expected.has_recent_write_off, problem  # a write-off is no cure
    reported = {each.removeprefix("unknown_debt_") for each in conditions if "unknown_" in each}
    assert reported <= expected.unknown_debts, f"{reported} are reported as unknown"
    assert len(reported) == min(len(expected.unknown_debts), 20), "an unknown debt is not reported"


def check_warnings(state, warnings, expected):
    for kind in ("likely_late", "high_utilization"):
        for name in state.active[kind].transaction_ids if kind in state.active else ():
            assert expected.loans[name].unpaid, f"{kind} stands for {name}, which is closed"
    for repeats in grouped(warnings, itemgetter("id")).values():
        assert all(each == repeats[0] for each in repeats), "two warnings share an id"
    raised, cleared = (
        {w["warning_id"] for w in warnings if w["state"] == s} for s in ("raised", "cleared")
    )
    assert len(raised) == sum(state.episodes.values()), "a warning is missing"
    assert cleared <= raised
    standing = {warning.warning_id for warning in state.active.values()}
    assert raised - cleared == standing, "a warning is never cleared"
