from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from duecast.config import Settings
from duecast.core.units import micros_of
from duecast.errors import InvalidEventError
from duecast.models.fraud.reports import ReportIndex
from duecast.schemas import FRAUD_REPORTS, schema_of
from duecast.schemas.codec import Codec
from duecast.schemas.records import FraudReport, record_of
from tests.support.fraud import at, payment, report


def index_of(reports, **options):
    index = ReportIndex(["terminal"], **options)
    for each in reports:
        index.add(each)
    return index


@pytest.mark.parametrize("form", ["avro", "json"])
def test_a_report_matches_its_schema(form):
    names = tuple(field["name"] for field in schema_of(FRAUD_REPORTS)["fields"])
    assert names == FraudReport.__struct_fields__
    codec, sent = Codec(Settings(output_form=form)), report(1, amount=Decimal("9.5"), terminal="a")
    (encoded,) = codec.encode(FRAUD_REPORTS, [record_of(sent)])
    assert codec.decode_event(FRAUD_REPORTS, encoded) == sent


@pytest.mark.parametrize(
    "wrong",
    [
        {"user_id": " "},
        {"transaction_id": ""},
        {"reported_at": at(0).replace(tzinfo=None)},
        {"kind": "rumour"},
        {"amount": Decimal(-1)},
        {"attributes": {"note": "x" * 300}},
    ],
)
def test_an_invalid_report_is_refused(wrong):
    with pytest.raises(InvalidEventError):
        FraudReport(**structs.asdict(record_of(report(1))) | wrong)


def test_features_count_strictly_earlier_reports_of_any_user():
    index = index_of(
        [
            report(0, day=0, terminal="a"),  # past the horizon
            report(1, day=50, user="other", amount=Decimal(25), terminal="a"),
            report(2, day=67, terminal="a"),
            report(3, day=69.5, terminal="b"),
            report(4, day=70, terminal="a"),
            report(5, day=71, terminal="a"),
        ]
    )
    user, terminal = index.features(payment(9, day=70, terminal="a"))
    assert user[:4].tolist() == [1, 2, 2, 2]
    assert terminal[:12].tolist() == [0, 1, 2, 2, 1, 3, 0, 1, 1, 20, 25, 0]
    assert not terminal[12:].any()
    assert not index.features(payment(9, day=70, user="new")).any()


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9)), max_size=40), st.randoms())
def test_order_and_repeats_change_nothing(pairs, random):
    reports = [report(number, day, terminal="ab"[day % 2]) for number, day in pairs]
    shuffled = random.sample(reports * 2, len(reports) * 2)
    scored = payment(99, day=8, terminal="a")
    assert np.array_equal(index_of(shuffled).features(scored), index_of(reports).features(scored))
    assert len(index_of(shuffled)) == len({number for number, _ in pairs})


def test_a_chargeback_after_a_fraud_report_counts_once_from_the_first():
    index = index_of([report(1, day=5), report(1, day=2)])
    assert index.features(payment(2, day=3))[0, 3] == index.features(payment(2, day=9))[0, 3] == 1


def test_expiry_frees_only_what_no_payment_can_see():
    reports = [report(day, day, terminal="a") for day in range(100)]
    index, scored = index_of(reports), payment(999, day=90, terminal="a")
    seen = index.features(scored)
    index.expire(micros_of(at(90)))
    index.add(reports[0])
    assert len(index) == 70
    assert np.array_equal(index.features(scored), seen)


def test_a_full_index_drops_the_oldest_and_says_so():
    index = index_of((report(day, day) for day in (4, 0, 3, 1, 2)), capacity=3)
    assert (len(index), index.crowded_out) == (3, 2)
    assert index.features(payment(9, day=5))[0, 5::4][:4].tolist() == [1, 2, 3, 0]
