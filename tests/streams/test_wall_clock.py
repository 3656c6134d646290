"""A host whose clock is wrong."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support.events import START, draw
from tests.support.servers import free_port

pytestmark = pytest.mark.servers
TODAY = (datetime.now(UTC) - START).days
A_YEAR_AHEAD = """
import time
right = time.time_ns
time.time_ns = lambda: right() + 365 * 86_400 * 10**9
"""
CASSANDRA_TOO = """
from duecast.state.cassandra import CassandraStore
CassandraStore.now_us = lambda _: time.time_ns() // 1000
"""


def drain_after(deployment, setup):
    program = f"{setup}\nfrom duecast.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, "worker", "--drain"]
    environment = deployment.environment(http_port=free_port())
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_a_jump_is_refused_or_if_cassandra_shares_it_undone(deployment):
    deployment.publish([draw("a", TODAY)])
    assert "set the wrong one right" in drain_after(deployment, A_YEAR_AHEAD).stderr
    assert deployment.latest() == {}

    assert drain_after(deployment, A_YEAR_AHEAD + CASSANDRA_TOO).returncode == 0
    assert deployment.latest()["u"]["status"] == "default"
    deployment.run("worker", "--drain")
    update, warnings = deployment.latest()["u"], deployment.read("early-warning")
    assert (update["status"], update["as_of"].date()) == ("current", datetime.now(UTC).date())
    past_due = [each["state"] for each in warnings if each["kind"] == "past_due"]
    assert past_due == ["raised"] * 4 + ["cleared"] * 4
