from random import Random

import pytest

from tests.chaos.run import run_faults


@pytest.mark.servers
def test_nothing_is_lost_through_one_fault_of_each_kind(servers, deployment, small_model, tmp_path):
    faults = ["scale", "freeze", "kafka", "cassandra", "triton", "kill"]
    try:
        counts, _ = run_faults(servers, deployment, small_model, tmp_path, faults, Random(0))
    finally:
        servers.up()
    assert counts["outputs"] > counts["events"] > 0
