"""The API's latency under open-loop load: python -m benchmarks.api DEMO_FOLDER

DEMO_FOLDER is what `duecast demo` wrote. Latency counts from when a request was due to be sent.
"""

import asyncio
import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from uuid import uuid4

import aiohttp
import numpy as np
import psutil
import typer

from duecast.deploy.stack import Ports, Stack
from duecast.state.readers import SqliteReader
from tests.support.servers import DUECAST, Deployment, free_port

# A lender's checkout asks for scores, what-ifs and decisions; people ask for the rest.
MIX = {"score": 55, "what-if": 15, "decisions": 15, "open-transactions": 10, "explanation": 5}
WARM_UP_SECONDS = 3


def main(
    demo: Path,
    on: Literal["embedded", "stack", "both"] = "both",
    rate: int = 200,
    seconds: int = 30,
) -> None:
    with closing(SqliteReader(demo / "accounts.sqlite")) as store:
        users = sorted(user for user, _ in store.scan())
    if on != "stack":
        files = ["--store", demo / "accounts.sqlite", "--model", demo / "model"]
        measure("embedded", files, None, users, rate, seconds)
    if on != "embedded":
        with TemporaryDirectory() as home:
            stack = Stack(Path(home), Ports.free())
            try:
                stack.up(demo / "model")
                deployment = Deployment(stack.ports)
                deployment.run("publish", demo / "simulated-ledger.csv")
                deployment.drain()
                measure("stack", [], deployment.environment(), users, rate, seconds)
            finally:
                stack.down(wipe=True)


def measure(
    name: str,
    options: Sequence[object],
    environment: Mapping[str, str] | None,
    users: Sequence[str],
    rate: int,
    seconds: int,
) -> None:
    port = free_port()
    command = [DUECAST, "serve", "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            url, process = f"http://127.0.0.1:{port}/v1/", psutil.Process(server.pid)
            asyncio.run(asyncio.wait_for(caught_up(url), 300))
            asyncio.run(load(url, users, rate, WARM_UP_SECONDS))
            cpu_before = sum(process.cpu_times()[:2])
            latencies, failures = asyncio.run(load(url, users, rate, seconds))
            cpu = (sum(process.cpu_times()[:2]) - cpu_before) / (rate * seconds)
        finally:
            server.terminate()
    print(f"{name}: {rate}/s for {seconds} s, {failures} failed, {cpu * 1000:.1f} ms of CPU each")
    everything = [each for some in latencies.values() for each in some]
    for endpoint, some in (*sorted(latencies.items()), ("all", everything)):
        p50, p99 = np.percentile(some, (50, 99)) * 1000
        print(f"  {endpoint:18} {len(some):6} requests  p50 {p50:7.1f} ms  p99 {p99:7.1f} ms")


async def caught_up(url: str) -> None:
    async with aiohttp.ClientSession(url) as session:
        while (await (await session.get("distribution")).json())["feed"] == "catching_up":
            await asyncio.sleep(0.5)


async def load(url: str, users: Sequence[str], rate: int, seconds: int) -> tuple[dict, int]:
    chance, latencies = random.Random(seconds), defaultdict(list)

    async def ask(endpoint: str, user: str, due: float) -> bool:
        draw = {"user_id": user, "amount": "1000", "terms_days": 30}
        if endpoint == "what-if":
            request = session.post(endpoint, json=draw)
        elif endpoint == "decisions":
            request = session.post(endpoint, json=draw | {"request_id": uuid4().hex})
        else:
            request = session.get(endpoint, params={"user_id": user})
        try:
            async with request as response:
                await response.read()
                return response.status == 200
        except aiohttp.ClientError, TimeoutError:
            return False
        finally:
            latencies[endpoint].append(time.perf_counter() - due)

    async with aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout(10)) as session:
        asked, due = [], time.perf_counter()
        for endpoint in chance.choices(list(MIX), list(MIX.values()), k=rate * seconds):
            due += chance.expovariate(rate)
            await asyncio.sleep(due - time.perf_counter())
            asked.append(asyncio.create_task(ask(endpoint, chance.choice(users), due)))
        return latencies, (await asyncio.gather(*asked)).count(False)


if __name__ == "__main__":
    typer.run(main)
