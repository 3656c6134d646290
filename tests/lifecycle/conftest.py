from contextlib import closing

import pytest

from duecast.inference.repository import triton_name
from duecast.inference.serving import POINTER_FACT
from duecast.state.cassandra import CassandraStore


@pytest.fixture
def store(servers, deployment, small_model, monkeypatch):
    """Afterwards Triton serves `small_model` alone again."""
    monkeypatch.setenv("DUECAST_STACK_HOME", str(servers.home))
    with closing(CassandraStore(deployment.settings)) as store:
        yield store
        store.query("DELETE FROM facts WHERE name = ? IF EXISTS", POINTER_FACT)
    servers.up(small_model)
    assert len(list(servers.model_repository.glob(triton_name("*")))) == 1
