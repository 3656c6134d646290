"""What the stack refuses, and what it leaves alone. No server gets to run here."""

import socket
import subprocess
from dataclasses import astuple

import msgspec
import psutil
import pytest
from typer.testing import CliRunner

from duecast.cli.stack import app
from duecast.deploy.stack import HOST, Credentials, Ports, Stack, downloads, process
from duecast.errors import DuecastError


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path / "home", Ports.free())


def test_free_ports_differ():
    assert len(set(astuple(Ports.free()))) == 5


def test_a_port_in_use_is_named_and_nothing_starts(stack):
    port = stack.ports.cassandra_storage
    with socket.create_server((HOST, port)), pytest.raises(DuecastError, match=f"port {port}"):
        stack.up()
    assert list(stack.home.iterdir()) == []


def test_a_folder_that_is_no_model_is_refused(stack, tmp_path):
    with pytest.raises(DuecastError, match="not a model folder"):
        stack.up(tmp_path)


def test_other_peoples_files_are_neither_used_nor_wiped(stack):
    theirs = stack.home / "kafka/notes.txt"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    with pytest.raises(DuecastError, match="did not make"):
        stack.up()
    stack.down(wipe=True)
    assert theirs.read_text() == "mine"


@pytest.mark.parametrize(("earlier_s", "is_ours"), [(0, True), (60, False)])
def test_a_recycled_pid_is_never_signalled(stack, earlier_s, is_ours):
    with subprocess.Popen(["sleep", "60"]) as sleeper:
        started_s = process.started_s(psutil.Process(sleeper.pid)) - earlier_s
        record = process.PidFile(sleeper.pid, started_s, [stack.ports.kafka], "")
        stack.kafka.folder.mkdir(parents=True)
        stack.kafka.pid_file.write_bytes(msgspec.json.encode(record))
        stack.down()
        was_ended = sleeper.poll() is not None
        sleeper.kill()
    assert was_ended == is_ours


def test_an_interrupted_download_is_redone_and_a_finished_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def interrupted(folder):
        (folder / "half.jar").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        downloads.cached("server", interrupted)
    folder = downloads.cached("server", lambda folder: (folder / "whole.jar").touch())
    assert downloads.cached("server", interrupted) == folder
    assert [path.name for path in folder.iterdir()] == ["whole.jar"]


def test_missing_tools_say_what_to_install(tmp_path, monkeypatch):
    for variable in ("XDG_CACHE_HOME", "PATH", "JAVA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setattr(downloads, "INSTALLED_JVMS", tmp_path)
    with pytest.raises(DuecastError, match="apt install openjdk-17-jre-headless"):
        downloads.java.__wrapped__("cassandra")
    with pytest.raises(DuecastError, match="apt install maven"):
        downloads.kafka_classpath()


@pytest.mark.parametrize(("username", "password"), [("a b", "fine"), ("fine", 'x" y'), ("a", "")])
def test_credentials_that_would_need_escaping_are_refused(username, password):
    with pytest.raises(DuecastError, match="letters, digits"):
        Credentials(username, password)


def test_commands_on_a_stack_that_never_ran(tmp_path):
    runner = CliRunner(env={"DUECAST_STACK_HOME": str(tmp_path / "home")})
    status = runner.invoke(app, ["status"])
    assert (status.exit_code, status.output.count("down")) == (1, 3)
    assert runner.invoke(app, ["down", "--wipe"]).exit_code == 0
    assert list(tmp_path.iterdir()) == []
