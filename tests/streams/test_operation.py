import json
import re
import socket
from contextlib import closing
from datetime import UTC, datetime
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import psutil
import pytest

from duecast.state.cassandra import CassandraStore
from duecast.state.format import decode_account
from tests.support.events import START, draw, repay
from tests.support.servers import wait_for

pytestmark = pytest.mark.servers


def get(worker, path):
    try:
        with urlopen(f"http://127.0.0.1:{worker.http_port}{path}", timeout=10) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, ""
    except URLError:
        return None, ""


def test_the_wall_clock_warns_of_the_silent_but_not_of_those_whose_repayment_lags(deployment):
    today, users = (datetime.now(UTC) - START).days, [f"paid-{n}" for n in range(300)]
    deployment.publish(draw("a", today - 45, user=user) for user in ["silent", *users])
    deployment.publish(repay("a", today - 15, user=user) for user in users)
    deployment.run("worker", "--drain", batch_records=50)
    deployment.run("worker", "--drain")
    warnings = [w for w in deployment.read("early-warning") if w["kind"] == "past_due"]
    assert [(w["user_id"], w["condition"]) for w in warnings] == [("silent", "past_due_5")]


def test_a_drain_that_is_stopped_early_fails(deployment):
    deployment.publish(draw(f"t{n}", 0, user=str(n % 50)) for n in range(3000))
    worker = deployment.start_worker("--drain", batch_records=1)
    wait_for(lambda: get(worker, "/ready")[0] == 200)
    worker.terminate()
    assert worker.wait(30) == 1


def test_a_worker_leaves_nothing_in_its_working_directory(deployment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deployment.drain()
    assert list(tmp_path.iterdir()) == []


def test_probes_metrics_and_an_outage_of_triton(deployment, servers):
    worker = deployment.start_worker("--clock", "events", stall_seconds=4)
    wait_for(lambda: get(worker, "/ready")[0] == 200)
    listening = [c for c in psutil.Process(worker.pid).net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}

    servers.triton.kill()
    try:
        deployment.publish([draw("a", 0)])
        wait_for(lambda: get(worker, "/health")[0] == get(worker, "/ready")[0] == 503)
        assert get(worker, "/live")[0] == 200
    finally:
        servers.triton.start()
        servers.triton.wait_ready()
    wait_for(lambda: deployment.read("score-updated"))
    wait_for(lambda: get(worker, "/health")[0] == get(worker, "/ready")[0] == 200)
    assert deployment.read("dead-letter") == []
    text = get(worker, "/metrics")[1]
    for name in ("outages_total", "latency_seconds_count", "batch_records_count", "score_count"):
        assert float(re.search(rf"^duecast_{name} (.*)", text, re.M)[1]) >= 1
    assert 'duecast_stage_seconds_count{stage="predict"}' in text
    worker.terminate()
    assert worker.wait(30) == 0


def test_export_then_erase_under_a_running_worker(deployment):
    history = [draw(f"t{n}", n / 100) for n in range(300)] + [repay("t0", 5)]
    deployment.publish([*history, draw("a", 0, user="other")])
    worker = deployment.start_worker("--clock", "events")
    wait_for(lambda: "t0/payment" in deployment.run("export", "u", check=False).stdout)
    exported = json.loads(deployment.run("export", "u").stdout)
    assert len(exported["transactions"]) == len(exported["forecasts"]) == 300

    assert "no account" in deployment.run("erase", "typo", check=False).stderr
    deployment.run("erase", "u")
    wait_for(lambda: {"user_id": "u", "erased": True} in deployment.read("retraining-outcomes"))
    published = len(deployment.read("score-updated"))
    deployment.publish(history)
    worker.terminate()
    worker.wait(30)
    deployment.drain()
    assert json.loads(deployment.run("export", "u").stdout).keys() == {"user_id", "erased_at"}
    assert len(deployment.read("score-updated")) == published
    assert json.loads(deployment.run("export", "other").stdout)["transactions"]


def test_adding_partitions_keeps_accounts_alarms_and_unread_records(deployment):
    users = [f"user-{n}" for n in range(40)]
    deployment.publish(draw("a", 0, user=user) for user in users)
    deployment.drain()
    deployment.drain()  # so that the old partitions' epochs are ahead of a new one's
    deployment.publish(draw("b", 1, user=user) for user in users)
    deployment.run("repartition", 7)
    deployment.publish([draw("late", 40, user="clock")])
    deployment.drain()

    latest = {
        u["user_id"]: u
        for u in sorted(deployment.read("score-updated"), key=lambda u: u["sequence"])
    }
    assert {(latest[user]["open_amount"], latest[user]["days_past_due"]) for user in users} == {
        (200, 10)
    }
    with closing(CassandraStore(deployment.settings)) as store:
        assert {decode_account(blob)[0].event_count for blob in store.load(users).values()} == {2}
    assert "fewer" in deployment.run("repartition", 2, check=False).stderr


@pytest.mark.parametrize(
    ("option", "server"),
    [("kafka_servers", "Kafka"), ("cassandra_port", "Cassandra"), ("triton_url", "Triton")],
)
def test_an_unreachable_server_is_named_in_a_sentence(deployment, option, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        address = port if option == "cassandra_port" else f"127.0.0.1:{port}"
        patience = 1 if server == "Kafka" else 20
        failed = deployment.drain(check=False, timeout_seconds=patience, **{option: address})
    assert failed.returncode == 1
    assert failed.stderr.splitlines()[-1].startswith(f"duecast: {server} at 127.0.0.1:{port}")
    assert "Traceback" not in failed.stderr
