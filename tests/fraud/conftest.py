import pytest

from tests.support.fraud import train_quick_model


@pytest.fixture(scope="session")
def fraud_model(tmp_path_factory):
    return train_quick_model(tmp_path_factory.mktemp("fraud") / "model")
