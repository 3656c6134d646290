from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import settings

from duecast.deploy.stack import Ports, Stack
from duecast.ledger.events import events_by_user
from duecast.ledger.simulate import simulate_book
from tests.support.events import UTC_CALENDAR
from tests.support.servers import Deployment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def train_on_simulated(folder, users, **changes):
    from duecast.models.delay.train import train_model
    from duecast.models.delay.variants import VARIANTS

    histories = events_by_user(simulate_book(users, seed=1))
    config = replace(VARIANTS["default"], **changes)
    train_model(histories, None, UTC_CALENDAR, folder / "model", config, progress=False)
    return folder / "model"


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """The default model, properly trained."""
    return train_on_simulated(tmp_path_factory.mktemp("trained"), users=2000)


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """The default model, barely trained: for tests in which its skill does not matter."""
    return train_on_simulated(tmp_path_factory.mktemp("small"), users=200, max_epochs=2)


@pytest.fixture(scope="session")
def servers(tmp_path_factory, small_model):
    """Real Kafka, Cassandra and Triton, serving `small_model`."""
    stack = Stack(tmp_path_factory.mktemp("servers"), Ports.free())
    stack.up(small_model)
    yield stack
    stack.down(wipe=True)


@pytest.fixture
def deployment(servers):
    """Topics, a group and a keyspace of the test's own."""
    with closing(Deployment(servers.ports)) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def fraud_model(tmp_path_factory):
    from tests.support.fraud import train_quick_model

    return train_quick_model(tmp_path_factory.mktemp("fraud") / "model")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all that shares the servers, and the other the rest meanwhile."""
    for item in items:
        starts_its_own = item.path.parent.name in ("deploy", "upgrade")
        group = "servers" if item.get_closest_marker("servers") and not starts_its_own else "others"
        item.add_marker(pytest.mark.xdist_group(group))
