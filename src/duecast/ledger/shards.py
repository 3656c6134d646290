"""Users do not affect each other, so work on a large ledger is split among cores by user."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import polars as pl


def map_shards[Result](
    work: Callable[[pl.DataFrame], Result], ledger: pl.DataFrame, rows: int, most_processes: int
) -> Iterator[Result]:
    """Shards have about `rows` each, so the results are the same with any number of cores."""
    shard = pl.col("user_id").rank("dense") % (1 + len(ledger) // rows)
    shards = ledger.with_columns(shard=shard).partition_by("shard", include_key=False)
    processes = min(len(shards), pl.thread_pool_size(), most_processes)
    if processes <= 1:
        yield from map(work, shards)
    else:
        with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
            yield from pool.map(work, shards)
