"""`duecast demo`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

SHOWN = 5


def demo(
    out: Annotated[Path, typer.Option(help="A folder for the book, model and store.")],
    users: Annotated[int, typer.Option(min=50)] = 2000,
) -> None:
    """Simulate a book, train on its past, and stream it with no servers."""
    import shlex
    import sys
    from collections import Counter, deque
    from contextlib import closing

    from rich.console import Console
    from rich.table import Table

    from duecast.config import load_settings
    from duecast.core.calendar import Calendar
    from duecast.engine.embedded import CallbackPublisher, replay
    from duecast.inference.local import LocalPredictor
    from duecast.ledger.events import events_by_user, events_in_order
    from duecast.ledger.simulate import simulate_book
    from duecast.ledger.write import write_csv
    from duecast.models.delay.train import train_model
    from duecast.queries.output_index import FILE_NAME, OutputIndex
    from duecast.state.decisions import FILE_SUFFIX
    from duecast.state.sqlite import SqliteStore

    console, settings = Console(markup=False, highlight=False), load_settings()
    ledger = simulate_book(users, seed=0)
    write_csv(ledger, out / "simulated-ledger.csv")
    console.print(f"Simulated {len(ledger):,} transactions of {users:,} users.")
    until = ledger["created_at"][len(ledger) * 2 // 3]
    train_model(events_by_user(ledger, until), until, Calendar(settings.zone), out / "model")

    counts: Counter[str] = Counter()
    latest: dict[str, dict[str, Any]] = {}
    raised: deque[dict[str, Any]] = deque(maxlen=SHOWN)

    def receive(topic: str, records: Sequence[dict[str, Any]]) -> None:
        counts[topic] += len(records)
        index.add(topic, records)
        if topic == "score-updated":
            latest.update((record["user_id"], record) for record in records)
        elif topic == "early-warning":
            raised.extend(record for record in records if record["state"] == "raised")

    accounts = out / "accounts.sqlite"
    for stale in (accounts, accounts.with_suffix(FILE_SUFFIX), out / FILE_NAME):
        stale.unlink(missing_ok=True)
    with (
        closing(SqliteStore(accounts)) as store,
        closing(OutputIndex(Calendar(settings.zone), out / FILE_NAME)) as index,
    ):
        predictor = LocalPredictor(out / "model")
        replay(events_in_order(ledger), predictor, CallbackPublisher(receive), settings, store)

    ranked = sorted(latest.values(), key=lambda update: -update["score"])
    scores = Table("User", "Score", "Status", "Open", "Main reason", title="Scores, best to worst")
    for update in ranked[:: max(len(ranked) // (2 * SHOWN), 1)]:
        reason = update["reasons"][0]["text"] if update["reasons"] else ""
        amount = f"{update['open_amount']:,.2f}"
        scores.add_row(update["user_id"], str(update["score"]), update["status"], amount, reason)
    warnings = Table("Day", "User", "Severity", "Message", title="The newest warnings")
    for each in raised:
        warnings.add_row(f"{each['as_of']:%F}", each["user_id"], each["severity"], each["message"])
    console.print(scores, warnings)
    console.print("Published " + ", ".join(f"{n:,} {topic}" for topic, n in counts.items()) + ".")
    console.print(f"All of it is simulated. The book, model and accounts are in {out}.")

    def suggest(purpose: str, *arguments: str) -> None:
        command = [sys.argv[0], *arguments, "--store", str(accounts), "--model", str(out / "model")]
        console.print(f"\n{purpose}\n  {shlex.join(command)}", soft_wrap=True)

    suggest("To ask why a score is what it is:", "explain", ranked[len(ranked) * 4 // 5]["user_id"])
    suggest("To open the console, run this and go to the address that it prints:", "serve")
