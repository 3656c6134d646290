"""`duecast publish`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from duecast.cli.options import reads_export, tell
from duecast.errors import DuecastError

if TYPE_CHECKING:
    from duecast.core.calendar import Calendar
    from duecast.ledger.next_export import Publication
    from duecast.ledger.read import Reading
    from duecast.schemas.records import Record


@reads_export()
def publish(
    reading: Reading,
    exported_at: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="With or without a time. Default: the ledger's last date."
        ),
    ] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="Close the open debts that the ledger does not list.")
    ] = False,
) -> None:
    """Send a ledger to the input topics, or what has changed since the last one."""
    from duecast.client import Client
    from duecast.config import load_settings
    from duecast.core.calendar import Calendar
    from duecast.ledger.next_export import publication_of
    from duecast.ledger.table import span_of
    from duecast.streams.kafka import Topics
    from duecast.streams.published import last_exports, note_exports, published_events

    settings = load_settings()
    calendar = Calendar(settings.zone)
    age = _age(exported_at, span_of(reading.ledger)[1], calendar)
    if complete and reading.incomplete_users:
        raise DuecastError("--complete would close the debts of skipped rows: correct those rows")
    Topics(settings).ensure()
    earlier = published_events(settings), last_exports(settings)
    publication = publication_of(reading, age, complete, calendar, *earlier)
    counts = Counter[str]()

    def counted() -> Iterator[Record]:
        for record in publication.records():
            counts["Correction" if getattr(record, "revision", 0) else type(record).__name__] += 1
            yield record

    with Client(settings) as client:
        client.send_all(counted())
    note_exports(settings, publication.exports)  # last, so that a failed run can be repeated
    _tell_of(publication, complete)
    sent = f"{counts['Transaction']:,} transactions and {counts['Repayment']:,} repayments"
    others = [
        f" {name}s: {counts[name]:,}." for name in ("Correction", "Amendment") if counts[name]
    ]
    typer.echo(f"Published {sent}.{''.join(others)}")


def _age(text: str | None, last: datetime, calendar: Calendar) -> datetime:
    """A date stands for its end."""
    try:
        stated = datetime.fromisoformat(text) if text else last
    except ValueError:
        raise DuecastError(f"--exported-at {text!r} is not a date such as 2024-01-31") from None
    stated = stated if stated.tzinfo else stated.replace(tzinfo=calendar.zone)
    if calendar.day(stated) < calendar.day(last):
        day = last.astimezone(calendar.zone).date()
        raise DuecastError(f"the ledger runs to {day}, so it was not exported at {text}")
    if stated > datetime.now(UTC) + timedelta(days=1):
        raise DuecastError(f"--exported-at {text} is in the future")
    if text and len(text) > len(date.min.isoformat()):
        return stated
    return calendar.start(calendar.day(stated) + 1) - timedelta(microseconds=1)


def _tell_of(publication: Publication, complete: bool) -> None:
    if count := publication.outdated_users:
        tell(
            f"a newer export was published for {count:,} of the users, so nothing of theirs is "
            "changed. If this one is the newest, say when it was made with --exported-at"
        )
    if count := publication.earlier_payments:
        tell(
            f"{count:,} published payments are older than any in this export, and stay as they are"
        )
    if omitted := publication.omitted:
        fate = "stay open. If the export lists every open debt, --complete closes them"
        tell(
            f"{len(omitted):,} open debts are not in this export, such as {omitted[0][1]!r} of "
            f"{omitted[0][0]!r}, and {'are closed, date unknown' if complete else fate}"
        )
