"""`python -m benchmarks.commands MODEL`: each command's time and memory as its ledger grows."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil
import typer

from benchmarks.systems import lone_worker

DUECAST = Path(sys.executable).with_name("duecast")
USERS = (700, 6750, 67_500)  # a simulated user has about 15 rows


def main(model: Path, long: bool = False) -> None:
    """With --long, the largest ledger is backtested too."""
    print("--help:", min(run("--help") for _ in range(5)))
    with TemporaryDirectory() as folder:
        ledgers = [Path(folder, f"{users}-users.csv") for users in USERS]
        for users, ledger in zip(USERS, ledgers, strict=True):
            run("simulate", "--users", users, "--seed", 21, "--out", ledger)
            print(f"{ledger.stem}:", ledger.read_bytes().count(b"\n") - 1, "rows")
        for ledger in ledgers:
            for name, files in with_payments(ledger):
                took = run("score", *files, "--model", model, "--out", Path(folder, "score"))
                print(f"score, {ledger.stem}, {name}: {took}", flush=True)
        for command, options, sizes in (
            ("check", (), ledgers),
            ("train", (), ledgers),
            ("backtest", ("--cutoff", "2025-01-01"), ledgers if long else ledgers[:-1]),
        ):
            for ledger in sizes:
                took = run(command, ledger, *options, "--out", Path(folder, command))
                print(f"{command}, {ledger.stem}: {took}", flush=True)
        for ledger in ledgers:
            with lone_worker(model) as (_, trial):
                for name in ("publish", "publish again"):
                    took = run("publish", ledger, environment=trial.environment)
                    print(f"{name}, {ledger.stem}: {took}", flush=True)


def with_payments(ledger: Path) -> Iterator[tuple[str, tuple[object, ...]]]:
    """The same book, with each repayment as a row of a second file."""
    book, out = pl.read_csv(ledger, infer_schema=False), ledger.with_name
    paid = book.drop_nulls("settled_at").rename({"settled_at": "paid_at"})
    book.drop("settled_at").write_csv(out("undated.csv"))
    paid.select("user_id", "paid_at", "amount", "transaction_id").write_csv(out("named.csv"))
    paid.select("user_id", "paid_at", "amount").write_csv(out("unnamed.csv"))
    yield "alone", (ledger,)
    yield "alone, with nothing paid", (out("undated.csv"),)
    yield "named payments", (out("undated.csv"), "--payments", out("named.csv"))
    yield "payments on account", (out("undated.csv"), "--payments", out("unnamed.csv"))
    yield "dates and payments on account", (ledger, "--payments", out("unnamed.csv"))


def run(*arguments: object, environment: Mapping[str, str] = os.environ) -> str:
    """Its time, and the peak memory of all its processes together."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen([DUECAST, *map(str, arguments)], env=environment, **quiet)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = (process, *process.children(recursive=True))
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.1)
    if process.returncode:
        raise SystemExit(f"duecast {arguments[0]} failed")
    return f"{time.perf_counter() - started:.2f} s, {peak_bytes >> 20:,} MB"


if __name__ == "__main__":
    typer.run(main)
