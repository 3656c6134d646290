"""How a ledger was understood, in words."""

from collections.abc import Iterator

import polars as pl

from duecast.core.calendar import Calendar, date_of
from duecast.core.events import NO_CURRENCY
from duecast.core.units import micros_of
from duecast.ledger.faults import name_rows
from duecast.ledger.read import FileAccount, Reading
from duecast.ledger.settlements import Settlements
from duecast.ledger.table import span_of, with_event_columns
from duecast.ledger.totals import money_text

MOST_CURRENCIES = 4
_AMOUNT, _KIND = pl.col("amount"), pl.col("kind")


def brief_account(reading: Reading, calendar: Calendar) -> Iterator[str]:
    """The mapping, and the sums of the files' rows."""
    for file in reading.files:
        pairs = ", ".join(
            f"{name}={header!r}" for name, header in file.headers.items() if name != header
        )
        yield f"{_named(file)}: {pairs or 'the headers are the columns ' + ', '.join(file.headers)}"
    rows = with_event_columns(reading.ledger)
    if rows["revision"].max():
        own = "user_id", pl.coalesce("event_id", "transaction_id"), _KIND.is_null()
        rows = rows.filter(pl.col("revision") == pl.col("revision").max().over(own))
    rows = rows.filter(~pl.col("void"))
    rows = rows.join(
        rows.select("user_id", event_id="reverses").drop_nulls(), ["user_id", "event_id"], "anti"
    )
    debts, is_debt = rows.drop_nulls("created_at"), _KIND.is_null()
    first, last = (date_of(calendar.day_at(micros_of(at))) for at in span_of(reading.ledger))
    yield f"{len(debts):,} debts of {debts['user_id'].n_unique():,} users, from {first} to {last}"
    sums = rows.group_by("currency").agg(
        billed=_AMOUNT.filter(is_debt).sum(),
        paid=_AMOUNT.filter(
            (_KIND == "payment") | (is_debt & pl.col("settled_at").is_not_null())
        ).sum(),
        credited=_AMOUNT.filter(_KIND == "credit_note").sum(),
    )
    sums = sums.with_columns(rest=pl.col("billed") - pl.col("paid") - pl.col("credited")).sort(
        "currency"
    )
    rest = "open or written off" if (rows["kind"] == "write_off").any() else "open"
    rest += " less credit balances" * bool(reading.movement_kinds)
    for currency, *amounts in sums.head(MOST_CURRENCIES).rows():
        parts = zip(("billed", "paid", "credited", rest), amounts, strict=True)
        yield ", ".join(f"{name} {money_text(amount, currency)}" for name, amount in parts)
    if len(sums) > MOST_CURRENCIES:
        yield f"and {len(sums) - MOST_CURRENCIES} more currencies: see duecast check"


def whole_account(reading: Reading, settlements: Settlements) -> Iterator[str]:
    for file in reading.files:
        yield _named(file)
        width = max(map(len, file.headers))
        yield from (f"  {name:<{width}}  from {header!r}" for name, header in file.headers.items())
        if file.unused:
            yield f"  Not read: {', '.join(map(repr, file.unused))}"
        yield from (f"  Left out {why}: {name_rows(rows, None)}" for why, rows in file.left_out)
    debts, credits = settlements
    yield f"{len(debts):,} debts of {debts['user_id'].n_unique():,} users"
    kept = credits.group_by("currency").agg(
        paid=_AMOUNT.filter(_KIND == "payment").sum(),
        credited=_AMOUNT.filter(_KIND != "payment").sum(),
        credit_balance=_AMOUNT.sum(),
    )
    names = "amount", "paid", "credited", "written_off", "open_amount", "credit_balance"
    sums = pl.concat([debts, kept], how="diagonal").group_by("currency").agg(pl.col(names).sum())
    table = [("Currency", "Billed", "Paid", "Credited", "Written off", "Open", "Credit balance")]
    for currency, *amounts in sums.sort("currency").rows():
        label = "none" if currency == NO_CURRENCY else currency
        table.append((label, *(money_text(amount, None) for amount in amounts)))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield from ("  ".join(map(str.rjust, row, widths)) for row in table)


def _named(file: FileAccount) -> str:
    return f"{file.path} (an export of {file.system})" if file.system else str(file.path)
