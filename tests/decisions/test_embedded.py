import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from fastapi.testclient import TestClient
from pydantic import SecretStr

from duecast.config import Settings
from duecast.decisions.answers import DecisionRequest
from duecast.decisions.desk import Desk
from duecast.queries.service import Queries
from duecast.state.decisions import SqliteDecisions
from duecast.state.readers import SqliteReader
from duecast.state.sqlite import SqliteStore
from tests.support.decisions import asking, perfect_payer
from tests.support.engine import FormulaPredictor
from tests.support.events import draw, repay
from tests.support.queries import Served, late_payer, stream

BOOK = [
    *perfect_payer(),
    *perfect_payer("frozen", limit=0),
    *perfect_payer("capped", limit=1200),
    draw("open", 195, 700, limit=1200, user="capped"),
    *late_payer("late"),
    draw("lost", 0, 900, user="defaulter"),
]


def client_of(folder, policy=None, **tokens):
    settings = {}
    if policy:
        settings["policy"] = folder / "policy.toml"
        settings["policy"].write_text(f'version = "test"\n{policy}')
    served = Served(folder, BOOK, **settings)
    client = TestClient(served.app(**tokens), "http://127.0.0.1/v1/")
    client.decide = lambda *asked, **more: client.post(
        "decisions", json=asking(*asked, **more)
    ).json()
    client.served = served
    return client


@pytest.fixture
def client(tmp_path):
    return client_of(tmp_path)


def available(client, user="u"):
    draw = {"user_id": user, "amount": "1", "terms_days": 30}
    return Decimal(client.post("what-if", json=draw).json()["largest_amount"]["amount"])


@pytest.mark.parametrize(
    ("user", "amount", "more", "decision", "code"),
    [
        ("u", 1000, {}, "approve", None),
        ("u", 9000, {}, "decline", "over_available"),
        ("u", 10, {"terms_days": 900}, "review", "terms"),
        ("u", 10, {"currency": "usd"}, "review", "new_currency"),
        ("capped", 500, {}, "approve", None),
        ("capped", 500.01, {}, "decline", "over_available"),
        ("frozen", 0.01, {}, "decline", "no_limit"),
        ("late", 1, {}, "decline", "days_past_due"),
        ("defaulter", 1, {}, "decline", "default"),
        ("stranger", 1, {}, "review", "no_account"),
    ],
)
def test_the_default_policy(client, user, amount, more, decision, code):
    answer = client.decide("r", amount, user, **more)
    assert (answer["decision"], next((r["code"] for r in answer["reasons"]), None)) == (
        decision,
        code,
    )
    assert bool(answer["hold_expires_at"]) == (decision == "approve")
    assert client.get("decisions", params={"request_id": "r", "user_id": user}).json() == answer


def test_a_decline_says_why_and_loss_comes_from_default(client):
    answer = client.decide("r", 100, "late")
    assert [reason["text"] for reason in answer["reasons"][:2]] == [
        "A payment is 70 days past due.",
        "350 EUR is 70 days past due.",
    ]
    loss = 100 * answer["predicted_delay"]["p_late_30"] * 0.4 * 0.6
    assert float(answer["expected_loss"]) == pytest.approx(loss, abs=1e-3)
    assert client.get("score?user_id=defaulter").json()["recommended_limit"] == "0.0000"


def test_a_hold_counts_once_until_it_is_released(client):
    before, key = available(client), {"request_id": "r", "user_id": "u"}
    first = client.decide("r", 400)
    assert Decimal(first["available_amount"]) == before
    assert client.decide("r", "400.00", currency="eur") == first
    assert available(client) == before - 400
    assert client.post("decisions", json=asking("r", 401)).status_code == 409
    for _ in range(2):
        assert client.delete("holds", params=key).status_code == 204
    assert available(client) == before
    assert client.post("decisions", json=asking("r", 400)).status_code == 409
    assert client.get("decisions", params=key).json() == first
    assert client.delete("holds", params=key | {"request_id": "never"}).status_code == 404


@pytest.mark.parametrize("repaid", [False, True])
def test_a_hold_ends_with_its_transaction_or_its_time(tmp_path, repaid):
    client = client_of(tmp_path, "hold_seconds = 1")
    drawn, _ = client.decide("drawn", 100, "capped"), client.decide("unused", 150, "capped")
    events = [draw("drawn", 200.6, 100, limit=1200, user="capped")]
    with closing(SqliteStore(client.served.path)) as store:
        stream(events + [repay("drawn", 200.7, user="capped")] * repaid, 200, store=store)
    assert available(client, "capped") in (250 + 100 * repaid, 400 + 100 * repaid)
    time.sleep(1)
    assert available(client, "capped") == 400 + 100 * repaid
    assert client.decide("drawn", 100, "capped") == drawn
    assert "has expired" in client.decide("unused", 150, "capped")["error"]
    assert "already has a transaction" in client.decide("open", 1, "capped")["error"]


def test_a_decline_for_the_amount_says_what_is_in_use(client):
    client.decide("first", 100, "capped")
    assert client.decide("second", 450, "capped")["reasons"][0]["text"] == (
        "450 EUR is more than the 400 EUR that is available. "
        "800 EUR is in use, of 1,200 EUR in all."
    )


def test_two_processes_never_approve_more_than_is_available(client, tmp_path):
    def desk():
        decisions = SqliteDecisions(tmp_path / "decisions")
        return Desk(
            Queries(SqliteReader(client.served.path), FormulaPredictor(), decisions, Settings()),
            None,
        )

    desks, requests = (
        [desk(), desk()],
        [DecisionRequest(**asking(str(n % 50), 30, "capped")) for n in range(100)],
    )
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda n: desks[n % 3 % 2].decide_all([requests[n]])[0], range(100))
        )
    assert answers[:50] == answers[50:]
    assert sum(answer.decision == "approve" for answer in answers[:50]) == 500 // 30


def test_named_users(tmp_path):
    client = client_of(
        tmp_path,
        'blocked_users = ["capped"]\nfixed_limits = {u = {EUR = 7000.5}, defaulter = {EUR = 9}}',
    )
    assert client.decide("r", 1, "capped")["reasons"][0]["code"] == "blocked"
    assert (available(client), available(client, "defaulter")) == (Decimal("7000.5"), 0)
    assert client.decide("r", 7000)["policy_version"].startswith("test+")
    assert "capped" not in client.served.queries.decisions.everything("u")[0].policy


@pytest.mark.parametrize(
    ("token", "decision_token", "statuses"),
    [
        (None, None, [200] * 3),
        ("r", None, [401, 403, 401]),
        ("r", "d", [401, 403, 200]),
        (None, "d", [401, 401, 200]),
    ],
)
def test_only_the_decision_token_decides(tmp_path, token, decision_token, statuses):
    secrets = {
        "token": token and SecretStr(token),
        "decision_token": decision_token and SecretStr(decision_token),
    }
    client = client_of(tmp_path, **secrets)
    sent = [{}, {"Authorization": "Bearer r"}, {"Authorization": "Bearer d"}]
    assert [
        client.post("decisions", json=asking("r", 1), headers=h).status_code for h in sent
    ] == statuses
    released = [client.delete("holds?request_id=r&user_id=u", headers=h).status_code for h in sent]
    assert released == [204 if status == 200 else status for status in statuses]


def test_a_web_page_cannot_decide_by_a_form(client):
    body = b'{"request_id": "r", "user_id": "u", "amount": "1", "terms_days": 30}'
    for headers in ({"Content-Type": "text/plain"}, {}):
        assert client.post("decisions", content=body, headers=headers).status_code in (
            400,
            415,
            422,
        )
