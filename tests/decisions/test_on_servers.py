"""Two API processes and a worker, on real Kafka, Cassandra and Triton."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import httpx2
import pytest

from duecast.state.cassandra import CassandraStore
from duecast.state.decisions import CassandraDecisions
from tests.support.decisions import asking, perfect_payer
from tests.support.events import START, draw
from tests.support.servers import wait_for

pytestmark = pytest.mark.servers
TODAY = (datetime.now(UTC) - START).days


@pytest.fixture
def apis(deployment, tmp_path):
    policy = tmp_path / "policy.toml"  # which leaves nothing to the barely trained model
    limits = "{u = {EUR = 5000}, v = {EUR = 5000}}"
    bands = "[{from_score = 0, limit_multiple = 1}]"
    policy.write_text(f'version = "1"\nmax_p_late_30 = 1\nfixed_limits = {limits}\nbands = {bands}')
    deployment.publish([*perfect_payer("u", TODAY), *perfect_payer("v", TODAY)])
    deployment.run("worker", "--drain")
    urls = deployment.start_apis(2, policy=policy, timeout_seconds=5)
    with httpx2.Client(
        timeout=60, trust_env=False, limits=httpx2.Limits(max_connections=200)
    ) as http:
        yield lambda number, asked: http.post(f"{urls[number % 2]}v1/decisions", json=asked)


def test_holds_under_two_hundred_requests_and_their_transactions(deployment, apis):
    deployment.start_worker()
    with ThreadPoolExecutor(200) as pool:
        answers = list(pool.map(lambda n: apis(n, asking(f"r{n}", 70)).json(), range(200)))
        again = list(pool.map(lambda n: apis(n + 1, asking(f"r{n}", 70)).json(), range(200)))
    approved = [each for each in answers if each["decision"] == "approve"]
    assert (len(approved), again) == (5000 // 70, answers)
    assert len({each["available_amount"] for each in approved}) == len(approved)

    deployment.publish(draw(each["request_id"], TODAY, 70, limit=10_000) for each in approved)
    numbers = iter(range(10**6))
    with closing(CassandraStore(deployment.settings)) as store:

        def holds_left():
            answer = apis(number := next(numbers), asking(f"probe{number}", 31)).json()
            assert (Decimal(answer["available_amount"]), answer["decision"] != "approve") == (
                30,
                True,
            )
            return CassandraDecisions(store).read({"u": ()})["u"].book.holds

        wait_for(lambda: not holds_left())

    published = {each["request_id"]: each for each in deployment.read("credit-decisions")}
    assert all(published[each["request_id"]]["decision"] == each["decision"] for each in answers)
    assert published["r0"]["inputs"]["credit_limit"] == "10000.0000"
    assert len(json.loads(deployment.run("export", "u").stdout)["decisions"]) == len(published)
    deployment.run("erase", "u")
    assert apis(0, asking("r0", 70)).status_code == 410
    assert {"user_id": "u", "erased": True} in deployment.read("credit-decisions")
    with closing(CassandraStore(deployment.settings)) as store:
        assert CassandraDecisions(store).everything("u") == []


def test_nothing_is_approved_on_stale_data_or_in_an_outage(deployment, servers, apis):
    numbers = iter(range(10**6))

    def ask():
        response = apis(0, asking(f"r{next(numbers)}", "0.01"))
        said = response.json()
        return (
            response.status_code,
            said.get("decision"),
            [r["code"] for r in said.get("reasons", ())],
        )

    first = apis(0, asking("first", 100, "v")).json()
    assert ask() == (200, "approve", [])
    deployment.publish([draw("unread", TODAY, 10, limit=10_000)])
    wait_for(lambda: ask() == (200, "review", ["stale"]), 20)
    deployment.run("worker", "--drain")
    for server in (servers.triton, servers.kafka, servers.cassandra):
        wait_for(lambda: ask() == (200, "approve", []))
        server.kill()
        try:
            assert ask() == (503, None, [])
        finally:
            server.start()
            server.wait_ready()
    wait_for(lambda: ask() == (200, "approve", []))

    deployment.run(
        "rebuild",
        cassandra_keyspace=(keyspace := deployment.options["cassandra_keyspace"] + "_new"),
    )
    with closing(
        CassandraStore(deployment.settings.model_copy(update={"cassandra_keyspace": keyspace}))
    ) as store:
        _, book, decisions = CassandraDecisions(store).read({"v": ["first"]})["v"]
    assert (book.holds["first"].amount, decisions["first"].score) == (100, first["score"])
