"""`python -m benchmarks.late_events`: what adding a late event to an account costs."""

import gc
import time
from statistics import median
from zoneinfo import ZoneInfo

from benchmarks.scale import HOUR_US, steady_book
from duecast.core.account import Account
from duecast.core.calendar import Calendar
from duecast.core.events import Event, TransactionCreated
from duecast.state.accounts import open_archive
from duecast.state.format import encode_chunk
from duecast.state.sqlite import SqliteStore
from duecast.state.store import Changes

ROUNDS = 15


def main() -> None:
    gc.disable()
    for length in (1000, 100_000):
        store, account = SqliteStore(), Account("user-0", Calendar(ZoneInfo("UTC")))

        def add(event: Event, store: SqliteStore = store, account: Account = account) -> float:
            """Chunks come from the store, as they do in a new batch."""
            history, started = account.history, time.perf_counter()
            archive = open_archive(store, account.user_id, history.unsaved_chunks)
            account.add(event, lambda _: archive)
            seconds = time.perf_counter() - started
            if history.overgrown:
                history.compact()
            chunks = {
                (account.user_id, k): encode_chunk(c) for k, c in history.unsaved_chunks.items()
            }
            if chunks:
                store.save([Changes(store.claim([0])[0], 0, chunks=chunks)])
            history.unsaved_chunks.clear()
            return seconds

        in_order = median(map(add, steady_book(1, length // 2)))
        print(f"{length:,} events, in order: {in_order * 1e6:,.0f} µs")
        for back in (2, 20, 200, 800, 20_000):
            if back < length:
                at_us = account.last[0] - back * HOUR_US // 2
                late = (
                    TransactionCreated(f"late-{back}-{n}", account.user_id, at_us + n, 1, "EUR")
                    for n in range(ROUNDS)
                )
                first, *rest = map(add, late)
                print(f"  {back:,} back: {first * 1e6:,.0f} µs, then {median(rest) * 1e6:,.0f}")


if __name__ == "__main__":
    main()
