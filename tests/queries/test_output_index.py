import random
import socket
import sqlite3
from contextlib import closing

import pytest

from duecast.api.follow import following
from duecast.config import Settings
from duecast.errors import DuecastError
from duecast.queries import output_index as module
from duecast.queries.output_index import OutputIndex
from duecast.state.sqlite import SqliteStore
from tests.support.engine import Harness
from tests.support.events import UTC_CALENDAR, at, repay
from tests.support.queries import late_payer
from tests.support.servers import wait_for


@pytest.fixture(scope="module")
def outputs():
    harness = Harness()
    events = [*late_payer("a"), *late_payer("b"), repay("overdue", 195, user="b")]
    harness.send(*sorted(events, key=lambda event: event.order))
    harness.advance(200)
    return harness


def filled(outputs, path=None):
    index = OutputIndex(UTC_CALENDAR, path)
    for topic, records in outputs.outputs.items():
        index.add(topic, records)
    return index


def counts(index):
    bands = index.distribution().bands
    return {(b.lowest_score, status): n for b in bands for status, n in b.users.items()}


def test_it_holds_the_last_word_on_each_user_day_and_warning(outputs):
    index = filled(outputs)
    latest = map(outputs.latest, "ab")
    assert counts(index) == {(each["score"] // 50 * 50, each["status"]): 1 for each in latest}
    by_day = {u["as_of"].date(): u["score"] for u in outputs.scores if u["user_id"] == "b"}
    assert index.history("b").scores == sorted(by_day.items())

    warnings = index.warnings(100).warnings
    assert [w.raised_at for w in warnings] == sorted((w.raised_at for w in warnings), reverse=True)
    past_due = {(w.user_id, w.cleared_at) for w in warnings if "61 days" in w.message}
    assert past_due == {("a", None), ("b", at(195))}


def test_repeats_and_order_change_nothing(outputs):
    records = [(topic, each) for topic, some in outputs.outputs.items() for each in some] * 2
    random.Random(0).shuffle(records)
    shuffled, plain = OutputIndex(UTC_CALENDAR), filled(outputs)
    for topic, record in records:
        shuffled.add(topic, [record])
    assert shuffled.distribution() == plain.distribution()
    assert shuffled.history("a") == plain.history("a")
    assert set(map(repr, shuffled.warnings(99).warnings)) == set(
        map(repr, plain.warnings(99).warnings)
    )


def test_an_erased_user_goes_and_stays_gone(outputs):
    index = filled(outputs)
    index.add("score-updated", [{"user_id": "a", "erased": True}])
    for topic, records in outputs.outputs.items():
        index.add(topic, records)
    assert sum(counts(index).values()) == 1
    assert index.history("a").scores == []
    assert {each.user_id for each in index.warnings(100).warnings} == {"b"}


def test_history_and_warnings_are_bounded(outputs, tmp_path):
    index = OutputIndex(UTC_CALENDAR, tmp_path / "p")
    score, warning = outputs.latest("a") | {"score": 1000}, outputs.warnings[0]
    index.add("score-updated", [score | {"sequence": n, "as_of": at(n)} for n in range(900)])
    assert len(index.history("a").scores) == module.HISTORY_DAYS
    assert counts(index) == {(950, "overdue"): 1}
    many = range(module.KEPT_WARNINGS + 500)
    index.add("early-warning", [warning | {"warning_id": n, "as_of": at(0)} for n in many])
    with closing(sqlite3.connect(tmp_path / "p")) as db:
        assert db.execute("SELECT count(*) FROM warnings").fetchone() == (module.KEPT_WARNINGS,)


def test_another_database_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other")) as db:
        db.execute("CREATE TABLE theirs (x)")
    before = (tmp_path / "other").read_bytes()
    with pytest.raises(DuecastError, match="not a file of published scores"):
        OutputIndex(UTC_CALENDAR, tmp_path / "other")
    assert (tmp_path / "other").read_bytes() == before


def test_it_says_so_when_kafka_cannot_be_read():
    index = OutputIndex(UTC_CALENDAR)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with following(Settings(kafka_servers=address, timeout_seconds=0.2), index, SqliteStore()):
            assert wait_for(lambda: index.distribution().feed == "interrupted")
