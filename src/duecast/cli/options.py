"""Arguments and options that several commands share.

    @reads_ledger
    def train(
        ledger: "pl.DataFrame",  # polars is imported under TYPE_CHECKING
        until: Annotated[date | None, date_option("Use only what was known before it.")] = None,
    ) -> None: ...

The command line gets LEDGER and the reader's options, and the function gets the table.
`@reads_export()` gives the whole `Reading` instead, and `@reads_payments` reads a file for fraud
detection. A function that also has a parameter named `sources` gets the files' paths in it.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from duecast.errors import DuecastError

if TYPE_CHECKING:
    from duecast.ledger.read import LedgerOptions, Reading

Command = Callable[..., None]


def date_option(help: str) -> Any:
    """An option that gives a `date`, for use in `Annotated`."""
    return typer.Option(parser=_parse_date, metavar="YYYY-MM-DD", help=help)


def reads_ledger(command: Command) -> Command:
    """Replace the command's first parameter by the argument LEDGER and the reader's options."""
    return _reading(command, "LEDGER", lambda *given: _read_export(*given).ledger)


def reads_export(tell_account: bool = True) -> Callable[[Command], Command]:
    return partial(
        _reading, metavar="LEDGER", read=partial(_read_export, tell_account=tell_account)
    )


def reads_payments(command: Command) -> Command:
    """Replace the command's first parameter by the argument PAYMENTS and the reader's options."""
    return _reading(command, "PAYMENTS", _read_payments)


def refuse_to_replace(out: Path, sources: Sequence[Path]) -> None:
    if out.exists() and any(map(out.samefile, sources)):
        raise DuecastError(f"{out} is what was read, and would be replaced: name another --out")


def tell(note: str) -> None:
    typer.echo(f"duecast: {note}", err=True)


def _read_export(source: Path, options: LedgerOptions, tell_account: bool = True) -> Reading:
    from duecast.core.calendar import Calendar
    from duecast.ledger.read import read_export
    from duecast.ledger.summary import brief_account

    reading = read_export(source, options)
    for line in brief_account(reading, Calendar(options.zone)) if tell_account else ():
        tell(line)
    return reading


def _read_payments(source: Path, options: LedgerOptions) -> Any:
    from duecast.ledger.read import read_payments

    return read_payments(source, options)


def _reader_options(
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=HEADER",
            help="The file's header for a column, as in user_id=ID_CLIENTE. Can be repeated.",
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        typer.Option(help="How to read dates such as 01/02/2024."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="The decimal mark, for amounts such as 1.234."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet to read.")] = None,
    encoding: Annotated[
        str, typer.Option(help="The CSV file's encoding, such as cp1252 or utf-16.")
    ] = "utf-8",
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Report invalid rows and go on without them.")
    ] = False,
) -> dict[str, Any]:
    from duecast.config import load_settings

    return {
        "columns": _pairs(column, "--column", "NAME=HEADER"),
        "date_order": date_order,
        "decimal": decimal,
        "sheet": sheet,
        "encoding": encoding,
        "skip_invalid": skip_invalid,
        "zone": load_settings().zone,
        "report": tell,
    }


def _ledger_options(
    payments: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A second file, with a row a payment.")
    ] = None,
    payments_column: Annotated[
        list[str] | None, typer.Option(metavar="NAME=HEADER", help="As --column, for that file.")
    ] = None,
    payments_sheet: Annotated[str | None, typer.Option(help="As --sheet, for that file.")] = None,
    status: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD=MEANING", help="What a status means, as in Storno=void."),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type", metavar="WORD=MEANING", help="What a type means, as in AB=write_off."
        ),
    ] = None,
    repeated_ids: Annotated[
        Literal["add", "once"] | None,
        typer.Option(help="Whether rows with one id are added up, or each has the total."),
    ] = None,
) -> dict[str, Any]:
    return {
        "payments": payments,
        "payments_columns": _pairs(payments_column, "--payments-column", "NAME=HEADER"),
        "payments_sheet": payments_sheet,
        "statuses": _pairs(status, "--status", "WORD=MEANING"),
        "types": _pairs(types, "--type", "WORD=MEANING"),
        "repeated_ids": repeated_ids,
    }


def _pairs(given: list[str] | None, option: str, form: str) -> dict[str, str]:
    pairs = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not {form}", param_hint=option)
        pairs[name.strip()] = value
    return pairs


def _reading(command: Command, metavar: str, read: Callable[[Path, LedgerOptions], Any]) -> Command:
    table, *own = inspect.signature(
        command, annotation_format=Format.FORWARDREF
    ).parameters.values()
    groups: list[Callable[..., dict[str, Any]]] = [_reader_options]
    groups += [_ledger_options] * (metavar == "LEDGER")
    shared = [each for group in groups for each in inspect.signature(group).parameters.values()]
    wants_sources = any(parameter.name == "sources" for parameter in own)

    def run(source: Path, **arguments: Any) -> None:
        from duecast.ledger.options import LedgerOptions

        fields: dict[str, Any] = {}
        for group in groups:
            fields |= group(*map(arguments.pop, inspect.signature(group).parameters))
        options = LedgerOptions(**fields)
        if wants_sources:
            arguments["sources"] = [source, *filter(None, [options.payments])]
        command(read(source, options), **arguments)

    argument = typer.Argument(metavar=metavar, help="A CSV, Excel or Parquet file.")
    parameters = [
        table.replace(name="source", annotation=Annotated[Path, argument]),
        *(
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*own, *shared)
            if parameter.name != "sources"
        ),
    ]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date such as 2024-01-31") from None
