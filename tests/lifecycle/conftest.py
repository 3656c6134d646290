from contextlib import closing

import pytest

from duecast.models.delay.info import DELAY
from duecast.state.cassandra import CassandraStore


@pytest.fixture
def store(servers, deployment, small_model, monkeypatch):
    """Afterwards Triton serves `small_model` alone again."""
    monkeypatch.setenv("DUECAST_STACK_HOME", str(servers.home))
    with closing(CassandraStore(deployment.settings)) as store:
        yield store
        store.query("DELETE FROM facts WHERE name = ? IF EXISTS", DELAY.pointer_fact)
    servers.up(small_model)
    assert len(list(servers.model_repository.glob(DELAY.triton_name("*")))) == 1
