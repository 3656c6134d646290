"""One stack, with passwords and TLS, through its whole life."""

import ipaddress
import subprocess
from dataclasses import astuple, replace

import numpy as np
import psutil
import pytest
import torch
from cassandra.cluster import NoHostAvailable
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from tritonclient.grpc import InferInput
from tritonclient.utils import np_to_triton_dtype
from typer.testing import CliRunner

from duecast.cli.stack import app
from duecast.deploy.stack import HOST, Credentials, Ports, Stack, Tls, process
from duecast.errors import DuecastError
from duecast.inference.repository import triton_name_of
from duecast.models.torchscript import load_script

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def model(tiny_model):
    return tiny_model(1)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("a stack")
    tls = Tls(folder / "certificate.pem", folder / "key.pem")
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=stack -addext subjectAltName=IP:{HOST}"
    files = ["-keyout", tls.key, "-out", tls.certificate]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    stack = Stack(folder, Ports.free(), Credentials("lender", "s3cret=#1"), tls)
    stack.up(model)
    yield stack
    stack.down(wipe=True)
    assert sorted(folder.iterdir()) == [tls.certificate, tls.key]
    assert stack.triton.shared_memory() == []


def family(server):
    parent = psutil.Process(server.pid)
    return [parent, *parent.children(recursive=True)]


def assert_serves(stack, model, batch=3, length=5, candidates=4):
    random = np.random.default_rng(0)
    arrays = {
        "TOKENS__0": random.random((batch, length, 8), np.float32),
        "LENGTHS__1": np.full((batch, 1), length, np.int32),
        "CONTEXT__2": random.random((batch, 2), np.float32),
        "CANDIDATES__3": random.random((batch, candidates, 3), np.float32),
    }
    inputs = [
        InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]
    with stack.triton.client() as client:
        served = client.infer(triton_name_of(model), inputs, client_timeout=60)
    expected = load_script((model / "model.pt").read_bytes())(
        *map(torch.from_numpy, arrays.values())
    )
    np.testing.assert_allclose(served.as_numpy("DELAYS__0"), expected, rtol=1e-5)


def test_only_the_named_ports_listen_and_only_on_loopback(stack):
    listening = [
        connection.laddr
        for server in stack.servers
        for member in family(server)
        for connection in member.net_connections("inet")
        if not connection.raddr
    ]
    assert sorted(address.port for address in listening) == sorted(astuple(stack.ports))
    for address in listening:
        ip = ipaddress.ip_address(address.ip)
        assert str(getattr(ip, "ipv4_mapped", ip)) == HOST


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 9), (4096, 128, 8)])
def test_triton_equals_torchscript(stack, model, shape):
    assert_serves(stack, model, *shape)


def test_up_twice_changes_nothing(stack, model):
    before = [family(server) for server in stack.servers]
    stack.up(model)
    assert [family(server) for server in stack.servers] == before


def test_up_with_other_settings_is_refused(stack):
    with pytest.raises(DuecastError, match="other settings"):
        Stack(stack.home, stack.ports).up()


def test_status_shows_the_ports_in_use(stack):
    result = CliRunner().invoke(app, ["status"], env={"DUECAST_STACK_HOME": str(stack.home)})
    assert result.exit_code == 0
    assert f"up at {HOST}:{stack.ports.cassandra}, pid {stack.cassandra.pid}" in result.output


def test_wrong_passwords_are_refused_and_the_right_one_is_never_logged(stack):
    for login in (replace(stack.credentials, password="no"), Credentials("cassandra", "cassandra")):
        with (
            stack.cassandra.cluster(login) as cluster,
            pytest.raises(NoHostAvailable, match="Auth"),
        ):
            cluster.connect()
    with pytest.raises(KafkaException):
        AdminClient(stack.kafka.client_config() | {"sasl.password": "no"}).list_topics(timeout=1)
    for server in stack.servers:
        assert stack.credentials.password not in server.log.read_text()


def test_acknowledged_writes_survive_kill_9(stack, model):
    config = stack.kafka.client_config()
    admin = AdminClient(config)
    admin.create_topics([NewTopic("kept", 1, 1)])["kept"].result(60)
    producer = Producer(config | {"transactional.id": "test"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce("kept", b"paid", timestamp=1_000)
    producer.commit_transaction(60)
    with stack.cassandra.cluster() as cluster:
        session = cluster.connect()
        replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        session.execute(f"CREATE KEYSPACE kept WITH replication = {replication}")
        session.execute("CREATE TABLE kept.debts (id int PRIMARY KEY)")
        session.execute("INSERT INTO kept.debts (id) VALUES (7)")
        killed = [member for server in stack.servers for member in family(server)]
        stack.cassandra.kill()
    assert stack.triton.shared_memory()
    stack.triton.kill()
    stack.kafka.kill()
    assert not any(map(process.is_alive, killed))
    assert stack.triton.shared_memory() == []

    stack.up()

    assert_serves(stack, model)
    with stack.cassandra.cluster() as cluster:
        assert cluster.connect().execute("SELECT id FROM kept.debts").one().id == 7
    consumer = Consumer(config | {"group.id": "test"})
    consumer.assign([TopicPartition("kept", 0, 0)])
    assert consumer.poll(60).value() == b"paid"
    consumer.close()


def test_a_broken_model_changes_nothing_and_a_good_one_replaces_the_last(stack, model, tiny_model):
    broken, new = tiny_model(2, b"not TorchScript"), tiny_model(3)
    with pytest.raises(DuecastError, match="could not load"):
        stack.up(broken)
    assert_serves(stack, model)

    stack.up(new)
    assert_serves(stack, new)
    assert [path.name for path in stack.model_repository.iterdir()] == [triton_name_of(new)]
    with stack.triton.client() as client:
        assert not client.is_model_ready(triton_name_of(model))


def test_a_server_that_dies_at_start_gives_its_cause_and_log(tmp_path, monkeypatch):
    triton = Stack(tmp_path, Ports.free()).triton
    command = triton._prepare
    monkeypatch.setattr(triton, "_prepare", lambda: [*command(), "--grpc-use-ssl=true"])
    triton.start()
    with pytest.raises(DuecastError, match=r"Triton stopped \(.*(?i:grpc|socket).*server\.log"):
        triton.wait_ready(20)
