"""`python -m benchmarks.console`: how long the console takes to show a large book in Chromium."""

import random
import shutil
import time
from decimal import Decimal
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import typer
from playwright.sync_api import sync_playwright

from duecast.api.server import http_server, listen
from duecast.schemas import SCORES
from tests.support.queries import Served, late_payer

PAGES = {"the book": "", "sorted by score": "#order=score", "a search": "#search=user+12"}
ROUNDS = 5


def main(users: int = 100_000) -> None:
    with TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        served, chance = Served(Path(folder), late_payer("u")), random.Random(0)
        updates = (
            served.updates[-1]
            | {
                "user_id": f"user {number}",
                "score": chance.randrange(1000),
                "open_amount": Decimal(chance.randrange(100_000)),
                "days_past_due": chance.choice([0, 0, 0, chance.randrange(120)]),
                "p_delinquent": chance.random(),
            }
            for number in range(users)
        )
        for some in batched(updates, 5000, strict=False):
            served.index.add(SCORES, some)
        server = http_server(served.app())
        Thread(target=server.run, args=([listener],), daemon=True).start()
        time_pages(f"http://127.0.0.1:{listener.getsockname()[1]}/")


def time_pages(origin: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, address in PAGES.items():
            seconds = []
            for _ in range(ROUNDS):
                with browser.new_page() as page:
                    started = time.perf_counter()
                    page.goto(origin + address)
                    page.get_by_role("region", name="Worklist").locator("tbody tr").nth(
                        9
                    ).wait_for()
                    seconds.append(time.perf_counter() - started)
            print(f"{name}: {min(seconds):.2f} to {max(seconds):.2f} s")


if __name__ == "__main__":
    typer.run(main)
