"""A detached process, found again by later commands through its pid file."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import psutil


class PidFile(msgspec.Struct):
    pid: int
    started_s: float
    ports: list[int]
    settings_digest: str
    version: Literal[1] = 1


def started_s(process: psutil.Process) -> float:
    """Tells a process from a later one with its pid. Counted from boot, as clocks get adjusted."""
    return round(process.create_time() - psutil.boot_time(), 2)


def spawn(command: list[str], environment: dict[str, str], log: Path) -> psutil.Process:
    with log.open("wb") as output:
        child = subprocess.Popen(
            command,
            cwd=log.parent,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    process = psutil.Process(child.pid)
    threading.Thread(target=child.wait, daemon=True).start()  # Leaves no zombie.
    return process


def find(pid_file: Path) -> tuple[psutil.Process, PidFile] | None:
    """The very process that the file describes, if it still runs."""
    with suppress(FileNotFoundError, msgspec.DecodeError, psutil.NoSuchProcess):
        record = msgspec.json.decode(pid_file.read_bytes(), type=PidFile)
        process = psutil.Process(record.pid)
        if started_s(process) == record.started_s and is_alive(process):
            return process, record
    return None


def is_alive(process: psutil.Process) -> bool:
    try:
        # A process reads as a zombie while its other threads still hold its ports.
        ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return False
    return process.is_running() and not ended


def end(process: psutil.Process, grace_s: float) -> None:
    """End a process and its children: by SIGTERM while the grace lasts, then by SIGKILL."""
    family = [process]
    with suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
        if grace_s:
            process.terminate()
            _wait([process], grace_s)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    _wait(family, 30)


def _wait(processes: list[psutil.Process], timeout_s: float) -> None:
    # psutil's own wait never returns for an orphan that nothing reaps, as in a container.
    deadline = time.monotonic() + timeout_s
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
