from contextlib import closing
from itertools import product

import pytest
from fastapi.testclient import TestClient
from pydantic import SecretStr

from duecast.api.access import allowed_hosts
from duecast.config import load_settings
from duecast.core.units import micros_of
from duecast.errors import DuecastError, UnavailableError
from duecast.state.format import encode_erasure
from duecast.state.sqlite import SqliteStore
from tests.support.engine import FormulaPredictor
from tests.support.events import at
from tests.support.queries import Served, late_payer

ODD_IDS = ["a/b", ".", "..", "%2F?x=1&y#z", "a+b c", " ação 株式会社 🙂", "0\x000", "é" * 256]
PER_USER = ["score", "explanation", "open-transactions", "score-history"]
DRAW = {"user_id": "u", "amount": "100", "terms_days": 30}
TOKEN = SecretStr("a token for these tests")


def client_of(served, token=None):
    return TestClient(served.app(token), "http://127.0.0.1/v1/")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    events = [event for user in ("u", "gone", *ODD_IDS) for event in late_payer(user)]
    served = Served(tmp_path_factory.mktemp("book"), events)
    with closing(SqliteStore(served.path)) as store:
        store.erase("gone", encode_erasure(micros_of(at(201))))
    return served


@pytest.fixture(scope="module")
def client(served):
    return client_of(served)


@pytest.mark.parametrize("user", ODD_IDS)
def test_any_id_works(client, served, user):
    answer = client.get("score", params={"user_id": user}).json()
    assert (answer["user_id"], answer["score"]) == (user, served.updates[-1]["score"])
    assert (answer["as_of"], answer["clock"]) == ("2024-07-19", "book")


def test_nothing_is_written(client, served):
    before = served.path.read_bytes()
    for path in (*(f"{each}?user_id=u" for each in PER_USER), "distribution", "warnings"):
        assert client.get(path).status_code == 200
    assert client.post("what-if", json=DRAW | {"max_p_late": 0.9}).json()["amount"] == "100.0000"
    assert served.path.read_bytes() == before


@pytest.mark.parametrize("path", PER_USER)
def test_missing_unknown_and_erased_users(client, path):
    for query, status in [("", 422), ("=", 422), ("=%20", 422), ("=nobody", 404), ("=gone", 410)]:
        response = client.get(f"{path}?user_id{query}" if query else path)
        assert (response.status_code, response.json()["field"]) == (status, "user_id")


def test_an_erased_user_gets_no_what_if(client):
    assert client.post("what-if", json=DRAW | {"user_id": "gone"}).status_code == 410


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("user_id", ["", 7, "x" * 257]),
        ("amount", [0, "-1", "NaN", "1e15", "0.00001", "1e-999999999", "1,5", None, True]),
        ("terms_days", [-1, 1.5, 10**9, True]),
        ("credit_limit", [-1, "Infinity"]),
        ("currency", ["EURO", "€€€", "EUR\n"]),
        ("max_p_late", [0, 1, "NaN"]),
        ("late_days", [10]),
        ("limit", [1000]),
    ],
)
def test_a_bad_draw_names_its_field(client, field, values):
    for value in values:
        response = client.post("what-if", json=DRAW | {field: value})
        assert (response.status_code, response.json()["field"]) == (422, field), value


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 5000, rb'{"user_id": "\ud800", "\ud800": NaN}']
)
def test_a_bad_body_is_a_4xx(client, body):
    response = client.post("what-if", content=body, headers={"content-type": "application/json"})
    assert response.status_code in (400, 422)
    assert response.json()["error"]


def test_sizes_are_bounded(client):
    assert client.post("what-if", json=DRAW | {"user_id": "x" * 9000}).status_code == 413
    assert client.post("what-if", content=iter([b" " * 5000] * 2)).status_code == 413
    assert client.get("open-transactions?user_id=u&limit=101").json()["field"] == "limit"


def test_an_outage_is_a_503(tmp_path):
    def fail(_):
        raise UnavailableError("Triton failed")

    served = Served(tmp_path, late_payer(), predictor=FormulaPredictor())
    served.predictor.predict = fail
    response = client_of(served).get("score?user_id=u")
    assert (response.status_code, response.json()["error"]) == (503, "Triton failed")


def test_the_description_lists_every_route_and_each_needs_the_token(served):
    client = client_of(served, TOKEN)
    paths = client.get("http://127.0.0.1/openapi.json").json()["paths"]
    assert {f"/v1/{each}" for each in (*PER_USER, "what-if", "decisions", "holds")} < {*paths}
    right = f"Bearer {TOKEN.get_secret_value()}".encode()
    for path, methods in paths.items():
        for method, sent in product(methods, [b"", right[:-1], right + b"\xe9", right]):
            response = client.request(
                method, f"http://127.0.0.1{path}", headers={"authorization": sent}
            )
            assert (response.status_code == 401) == (sent != right)


def test_only_loopback_goes_without_a_token():
    for host in ("127.0.0.1", "127.0.0.2", "::1", "localhost"):
        assert "*" not in allowed_hosts(host, None) + allowed_hosts(host, TOKEN)
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "localhost.example"):
        with pytest.raises(DuecastError, match="DUECAST_API_TOKEN"):
            allowed_hosts(host, None)
        assert allowed_hosts(host, TOKEN) == ["*"]


@pytest.mark.parametrize("token", ["", "guessable"])
def test_a_short_token_is_refused_and_not_shown(monkeypatch, token):
    monkeypatch.setenv("DUECAST_API_TOKEN", token)
    with pytest.raises(DuecastError, match="DUECAST_API_TOKEN is not valid") as refusal:
        load_settings()
    assert "guessable" not in str(refusal.value)


def test_another_host_name_is_refused(client):
    assert client.get("distribution", headers={"host": "127.0.0.1:8400"}).status_code == 200
    assert client.get("distribution", headers={"host": "127.0.0.1.example"}).status_code == 400
