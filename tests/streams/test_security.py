"""The worker against servers that require TLS, SASL and a password."""

import subprocess
from contextlib import closing

import pytest

from duecast.deploy.stack import Credentials, Ports, Stack, Tls
from tests.support.events import draw
from tests.support.servers import Deployment

pytestmark = pytest.mark.servers

PASSWORD, WRONG = "right-s3cret", "wrong-s3cret"


def self_signed(folder):
    tls = Tls(folder / "certificate.pem", folder / "key.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", tls.key, "-out", tls.certificate]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    return tls


@pytest.fixture(scope="module")
def secured(tmp_path_factory, small_model):
    folder = tmp_path_factory.mktemp("secured")
    tls = self_signed(folder)
    stack = Stack(folder, Ports.free(), Credentials("lender", PASSWORD), tls)
    stack.up(small_model)
    kafka = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(tls.certificate)}
    kafka |= {"sasl.mechanism": "PLAIN", "sasl.username": "lender", "sasl.password": PASSWORD}
    deployment = Deployment(
        stack.ports,
        kafka_options=kafka,
        cassandra_username="lender",
        cassandra_password=PASSWORD,
        cassandra_tls_ca=tls.certificate,
        triton_tls_ca=tls.certificate,
        triton_headers={"authorization": f"Bearer {PASSWORD}"},
    )
    with closing(deployment):
        yield deployment
    stack.down(wipe=True)


def test_an_event_is_scored_and_no_secret_is_logged(secured):
    secured.publish([draw("a", 0)])
    log = secured.drain().stderr
    assert [update["trust_scf_score"] for update in secured.read("score-updated")] == [500]
    assert "s3cret" not in log + repr(secured.settings)


@pytest.mark.parametrize("fault", ["kafka", "cassandra", "cassandra_tls_ca", "triton_tls_ca"])
def test_a_wrong_password_or_certificate_is_refused_and_named(secured, fault, tmp_path):
    if fault == "kafka":
        options = secured.options["kafka_options"] | {"sasl.password": WRONG}
        wrong, reason = {"kafka_options": options, "timeout_seconds": 2}, "Authentication failed"
    elif fault == "cassandra":
        wrong, reason = {"cassandra_password": WRONG}, "password are incorrect"
    else:
        wrong, reason = {fault: self_signed(tmp_path).certificate}, "certificate"
    failed = secured.drain(check=False, **wrong)
    assert failed.returncode == 1
    assert reason.lower() in failed.stderr.splitlines()[-1].lower()
    assert "s3cret" not in failed.stderr
