"""`serve` and `explain` on real Kafka, Cassandra and Triton."""

import json
import subprocess
from contextlib import closing

import httpx2
import pytest

from duecast.state.cassandra import CassandraStore
from tests.support.events import draw
from tests.support.queries import late_payer
from tests.support.servers import DUECAST, free_port, wait_for

pytestmark = pytest.mark.servers


def test_the_api_agrees_with_the_stream_and_follows_it(deployment):
    def get(path, **query):
        return httpx2.get(f"{url}/{path}", params=query, timeout=60, trust_env=False)

    def users():
        return sum(sum(band["users"].values()) for band in get("distribution").json()["bands"])

    deployment.publish([*late_payer("a/b"), *late_payer("leaver")])
    deployment.drain()
    port = free_port()
    url, command = f"http://127.0.0.1:{port}/v1", [DUECAST, "serve", "--port", str(port)]
    with subprocess.Popen(command, env=deployment.environment(), stdout=subprocess.PIPE) as server:
        try:
            assert f"127.0.0.1:{port}".encode() in server.stdout.readline()
            wait_for(lambda: get("distribution").json()["feed"] == "following")
            assert users() == 2
            assert {w["user_id"] for w in get("warnings").json()["warnings"]} == {"a/b", "leaver"}

            update = [u for u in deployment.read("score-updated") if u["user_id"] == "a/b"][-1]
            answer = get("explanation", user_id="a/b").json()
            for name in ("score", "reasons", "days_past_due", "model_version"):
                assert answer[name] == update[name]
            last_day = get("score-history", user_id="a/b").json()["scores"][-1]
            assert last_day == [answer["as_of"], answer["score"]] == ["2024-07-09", update["score"]]
            assert json.loads(deployment.run("explain", "a/b", "--json").stdout) == answer

            asked = {"user_id": "new", "amount": "50", "terms_days": 30, "max_p_late": 0.999}
            what_if = httpx2.post(f"{url}/what-if", json=asked, timeout=60, trust_env=False).json()
            assert (what_if["after"]["trust_scf_score"], what_if["within_max_p_late"]) == (
                500,
                True,
            )
            with closing(CassandraStore(deployment.settings)) as store:
                assert store.epochs(range(3)) == {0: 1, 1: 1, 2: 1}  # the worker's own claims
                assert not store.load(["new"])

            deployment.run("erase", "leaver")
            assert get("score", user_id="leaver").status_code == 410
            deployment.publish(draw("first", 191, user=user) for user in ("c", "d", "e"))
            deployment.drain()
            wait_for(lambda: users() == 4 and get("distribution").json()["feed"] == "following")
            wait_for(lambda: "leaver" not in get("warnings").text)
        finally:
            server.kill()
