"""What a row's document type and status mean, and the questions to ask where that is not known."""

import re
from collections.abc import Mapping

import polars as pl

from duecast.errors import DuecastError
from duecast.ledger.faults import name_rows
from duecast.ledger.options import STATUS_ANSWERS, TYPE_ANSWERS
from duecast.ledger.sheet import Sheet
from duecast.ledger.vocabulary import VOCABULARY, key_of, meanings_of

UNKNOWN = "?"
MOST_QUESTIONS = 10
_DAYS = re.compile(r"(?i)( in| by)? \(?[\d-]+\+? days?\)?$")  # as in "Overdue 32 days"
# Of a row's statuses, the first of these that any has.
_TELLING = (
    "void",
    "written_off",
    "bounced",
    "paid",
    "partial",
    "unpaid",
    "disputed",
    UNKNOWN,
    "open",
)


def kinds_of(sheet: Sheet, column: str) -> pl.Series:
    """Null where the row has no type."""
    known = meanings_of(VOCABULARY.types, sheet.system.types)
    return _meanings(sheet.table[column], known, sheet.options.types)


def states_of(sheet: Sheet) -> pl.Expr:
    table, known = sheet.table, meanings_of(VOCABULARY.statuses, sheet.system.statuses)
    said = [
        pl.lit(_meanings(table[name], known, sheet.options.statuses))
        for name in ("status", "payment_status")
        if name in sheet.headers
    ]
    if "paid" in sheet.headers:
        said.append(pl.when("paid").then(pl.lit("paid")).when(~pl.col("paid")).then(pl.lit("open")))
    flags = sheet.headers.keys() & {"void", "written_off"}
    said += [pl.when(flag).then(pl.lit(flag)) for flag in flags]
    if len(said) <= 1:
        return said[0] if said else pl.lit(None, pl.String)
    return pl.coalesce(
        pl.when(pl.any_horizontal(each == state for each in said)).then(pl.lit(state))
        for state in _TELLING
    )


def ask_about_types(sheet: Sheet, column: str, matters: pl.Expr) -> None:
    _ask(sheet, column, sheet.table["kind"], matters, "--type", TYPE_ANSWERS)


def ask_about_statuses(sheet: Sheet, matters: pl.Expr) -> None:
    known = meanings_of(VOCABULARY.statuses, sheet.system.statuses)
    for name in sorted(sheet.headers.keys() & {"status", "payment_status"}):
        meanings = _meanings(sheet.table[name], known, sheet.options.statuses)
        _ask(
            sheet,
            name,
            meanings,
            (pl.col("state") == UNKNOWN) & matters,
            "--status",
            STATUS_ANSWERS,
        )


def _meanings(words: pl.Series, known: Mapping[str, str], given: Mapping[str, str]) -> pl.Series:
    known = {**known, **{key_of(word): meaning for word, meaning in given.items()}}
    distinct = words.drop_nulls().unique().to_list()
    meanings = [
        known.get(key_of(word)) or known.get(key_of(_DAYS.sub("", word)), UNKNOWN)
        if key_of(word)
        else None
        for word in distinct
    ]
    return words.replace_strict(distinct, meanings, default=None, return_dtype=pl.String)


def _ask(
    sheet: Sheet,
    column: str,
    meanings: pl.Series,
    matters: pl.Expr,
    option: str,
    answers: tuple[str, ...],
) -> None:
    if not (which := sheet.where(matters & (meanings == UNKNOWN))).any():
        return
    rows = pl.DataFrame({"word": sheet.cells[column].cast(pl.String), "row": sheet.rows}).filter(
        which
    )
    words = rows["word"].unique(maintain_order=True)
    lines = [
        f"  {word[:60]!r} in {name_rows(rows.filter(word=word)['row'], 3)}"
        for word in words[:MOST_QUESTIONS]
    ]
    if len(words) > MOST_QUESTIONS:
        lines.append(f"  and {len(words) - MOST_QUESTIONS:,} more")
    lines.append(f"Say so with {option} WORD=MEANING for each, from: {', '.join(answers)}")
    if (meanings.drop_nulls() == UNKNOWN).all():
        lines.append(f"If it says nothing of what is owed, give --column {column}=")
    question = f"what is owed depends on what these mean under {sheet.headers[column]!r}:"
    raise DuecastError("\n".join([question, *lines]))
