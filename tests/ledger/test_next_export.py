"""What `duecast publish` sends of a later export, with a list in the place of Kafka."""

from collections import defaultdict
from datetime import UTC, date, datetime, time

import pytest

from duecast.core.packed_list import PackedList
from duecast.core.profile import profile_of
from duecast.engine.estimates import assess_profiles
from duecast.ledger.events import events_by_user
from duecast.ledger.next_export import publication_of
from duecast.ledger.read import LedgerOptions, read_export
from duecast.schemas.records import record_of
from tests.faults.oracle import HistoryPredictor
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, repay
from tests.support.nightly import Book


class Stream(Harness):
    def __init__(self, folder):
        super().__init__(predictor=HistoryPredictor())
        self._folder, self._topics, self._exports = folder, defaultdict(PackedList), {}

    def feed(self, *events):
        for event in events:
            self._topics[event.user_id].append(event)
        assert self.send(*events) == []

    def publish_files(self, day, ledger, payments=None, complete=False, **options):
        self.reading = read_export(ledger, LedgerOptions(payments=payments, report=str, **options))
        age, earlier = datetime.combine(day, time.max, UTC), (self._topics, self._exports)
        self.publication = publication_of(self.reading, age, complete, UTC_CALENDAR, *earlier)
        records = list(self.publication.records())
        self.feed(*(record.to_event() for record in records))
        self._exports |= {each.user_id: each for each in self.publication.exports}
        self.advance(UTC_CALENDAR.day(age) - DAY_ZERO)
        return records

    def publish(self, day, *rows, header="date paid", payments=None, **options):
        ledger, paid = self._folder / "ledger.csv", self._folder / "payments.csv"
        ledger.write_text("\n".join([f"customer,invoice,date,due date,amount,{header}", *rows, ""]))
        if payments is not None:
            paid.write_text("\n".join(["user_id,paid_at,amount,transaction_id", *payments, ""]))
        day = date.fromisoformat(f"2024-{day}")
        return self.publish_files(day, ledger, None if payments is None else paid, **options)

    @property
    def owes(self):
        return self.latest()["open_amount"] - self.latest()["credit_balance"]

    @property
    def worst_days(self):
        return self.account().profile.evidence["XXX"].worst.days


@pytest.fixture
def stream(tmp_path):
    return Stream(tmp_path)


def assessed(profiles, day):
    return assess_profiles(profiles, HistoryPredictor(), UTC_CALENDAR.day(day))


@pytest.mark.parametrize("shape", ["dates", "balances", "named", "unnamed"])
def test_each_nights_scores_are_its_exports(stream, tmp_path, shape):
    book = Book(1, shape, users=6)
    for night in range(30):
        book.next_day()
        files = book.export(tmp_path)[::2]
        stream.publish_files(book.today, *files)
        today = datetime.combine(book.today, time(), UTC)
        listed = [
            (e[0].user_id, profile_of(e, UTC_CALENDAR))
            for e in events_by_user(stream.reading.ledger)
        ]
        streamed = [(user, stream.account(user).profile) for user, _ in listed]
        assert assessed(streamed, today) == assessed(listed, today), f"night {night}"
    assert stream.publish_files(book.today, *book.export(tmp_path)[::2]) == []
    assert {update["cause"] for update in stream.scores} >= {"correction", "limit_restated"}


A, B = "u,a,2024-01-01,2024-01-31,100", "u,b,2024-01-02,2024-06-30,10"


def test_a_raised_limit_is_one_event_however_many_rows_show_it(stream):
    rows = [f"u,{n},2024-01-01,2024-01-31,100,,{{}}" for n in range(50)]
    stream.publish("01-05", *(row.format(1000) for row in rows), header="date paid,limit")
    [limit] = stream.publish("01-06", *(row.format(9000) for row in rows), header="date paid,limit")
    assert (limit.kind, limit.amount) == ("limit_restated", 9000)
    assert "on a limit of 1,000" not in str(stream.latest()["reasons"])


def test_a_later_due_date_extends_an_overdue_debt(stream):
    stream.publish("03-11", f"{A},")
    extended = "u,a,2024-01-01,2024-04-30,100,"
    assert [each.kind for each in stream.publish("03-12", extended)] == ["extension"]
    assert (stream.latest()["days_past_due"], stream.worst_days) == (0, 40)
    assert stream.publish("03-13", extended) == []
    stream.publish("03-14", "u,a,2024-01-01,2024-03-13,100,")
    assert (stream.latest()["days_past_due"], stream.worst_days) == (1, 40)
    stream.publish("03-15", f"{A},")
    assert stream.latest()["days_past_due"] == 44


def test_a_later_due_date_corrects_a_debt_that_was_not_shown_overdue(stream):
    stream.publish("01-20", f"{A},")
    [corrected] = stream.publish("02-20", "u,a,2024-01-01,2024-04-30,100,")
    assert (corrected.revision, stream.worst_days) == (1, 0)


def test_a_payment_with_no_date_keeps_the_lateness_that_was_shown(stream):
    stream.publish("01-20", f"{A},70", header="balance")
    stream.publish("02-10", f"{A},70", header="balance")
    stream.publish("03-01", f"{A},0", header="balance")
    assert (stream.owes, stream.worst_days) == (0, 10)
    assert stream.publish("03-02", f"{A},0", header="balance") == []
    stream.publish("03-03", f"{A},25", header="balance")
    assert stream.owes == 25


def test_an_older_export_changes_nothing(stream):
    stream.publish("02-10", f"{A},2024-02-01")
    assert stream.publish("01-20", f"{A},", f"{B},") == []
    assert stream.publication.outdated_users == 1
    assert len(stream.publish("01-20", "other,c,2024-01-01,,5,")) == 1


def test_omitted_debts_stay_open_unless_the_export_is_complete(stream):
    stream.publish("02-05", f"{A},", f"{B},")
    assert stream.publish("02-20", f"{B},") == []
    assert (stream.publication.omitted, stream.owes) == ([("u", "a")], 110)
    stream.publish("03-01", f"{B},", complete=True)
    assert (stream.owes, stream.worst_days) == (10, 5)
    stream.publish("03-02", f"{A},", f"{B},")
    assert stream.owes == 110


def test_a_debt_that_moves_to_another_customer_leaves_the_first(stream):
    stream.publish("03-01", f"{A},", f"{B},")
    stream.publish("03-02", f"v{A[1:]},", f"{B},")
    assert (stream.owes, stream.latest("v")["open_amount"]) == (10, 100)


def test_a_corrected_row_with_no_id_replaces_the_old_one(stream):
    stream.publish("03-01", f"{A},", columns={"transaction_id": ""})
    stream.publish("03-02", f"{A}.5,", columns={"transaction_id": ""})
    assert float(stream.owes) == 100.5


def test_events_from_another_producer_stay(stream):
    stream.publish("01-20", f"{A},")
    stream.feed(repay("a", 21, 30, "credit_note"))
    assert stream.publish("01-25", f"{A},") == []
    assert stream.publish("01-26", f"{A},70", header="balance") == []
    stream.publish("01-27", f"{A},50", header="balance")
    assert stream.owes == 50


def test_a_file_of_recent_payments_voids_no_older_ones(stream):
    stream.publish("01-20", f"{A},", payments=[f"u,2024-01-1{n},10,a" for n in range(5)])
    stream.publish("02-20", f"{A},", payments=["u,2024-02-15,10,a"])
    assert (stream.owes, stream.publication.earlier_payments) == (40, 5)


def test_a_skipped_payment_is_not_taken_for_bounced(stream):
    stream.publish("01-20", f"{A},", payments=["u,2024-01-10,10,a", "u,2024-01-11,10,a"])
    payments = ["u,2024-01-10,10,a", "u,2024-01-11,1O,a"]
    assert stream.publish("01-21", f"{A},", payments=payments, skip_invalid=True) == []


def test_a_dispute_and_a_write_off_are_dated_by_the_export_that_first_shows_them(stream):
    stream.publish("02-10", f"{A},open", header="status")
    stream.publish("02-11", f"{A},disputed", header="status")
    assert stream.publish("03-01", f"{A},disputed", header="status") == []
    assert stream.latest()["days_past_due"] == 10
    stream.publish("03-02", f"{A},open", header="status")
    stream.publish("03-05", f"{A},open", header="status")
    assert stream.latest()["days_past_due"] == 13
    stream.publish("03-06", f"{A},written off", header="status")
    assert stream.publish("03-07", f"{A},written off", header="status") == []
    assert (stream.owes, stream.latest()["status"]) == (0, "default")


def test_what_is_backdated_is_recorded_as_of_the_export(stream):
    stream.publish("02-10", f"{A},")
    [payment] = stream.publish("02-11", f"{A},2024-01-30")
    assert payment == record_of(payment.to_event())
    assert f"{payment.recorded_at:%m-%d}" == "02-11"
