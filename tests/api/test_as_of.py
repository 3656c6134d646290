from fastapi.testclient import TestClient
from msgspec.structs import replace

from duecast.core.units import micros_of
from tests.support.events import at, repay
from tests.support.queries import Served, late_payer, stream


def test_a_past_day_is_answered_from_what_was_known_then(tmp_path):
    backdated = replace(repay("overdue", 140), recorded_at_us=micros_of(at(180)))
    client = TestClient(Served(tmp_path, [*late_payer(), backdated]).app(), "http://127.0.0.1/v1/")
    then = stream([event for event in late_payer() if event.at_us < micros_of(at(171))], 170)[-1]
    for path in ("score", "explanation", "open-transactions"):
        answer = client.get(path, params={"user_id": "u", "as_of": at(170).date()}).json()
        assert (answer["as_of"], answer["days_past_due"]) == (str(at(170).date()), 40)
        assert answer["score"] == then["score"]
    statuses = {"2024-07-01": 200, "2023-12-31": 404, "2024-07-20": 422, "last week": 422}
    assert {
        day: client.get(f"score?user_id=u&as_of={day}").status_code for day in statuses
    } == statuses
    assert client.get("score?user_id=u&as_of=2024-07-01").json()["days_past_due"] == 0


def test_a_parameter_that_would_be_ignored_is_refused(tmp_path):
    client = TestClient(Served(tmp_path, late_payer()).app(), "http://127.0.0.1/v1/")
    for query, field in [
        ("score?user_id=u&asof=1", "asof"),
        ("score?user_id=u&user_id=v", "user_id"),
        ("portfolio?as_of=2024-01-01", "as_of"),
    ]:
        response = client.get(query)
        assert (response.status_code, response.json()["field"]) == (422, field)
