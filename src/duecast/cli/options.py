"""Arguments and options that several commands share.

    @reads_ledger
    def train(
        ledger: "pl.DataFrame",  # polars is imported under TYPE_CHECKING
        until: Annotated[date | None, date_option("Use only what was known before it.")] = None,
    ) -> None: ...

The command line gets LEDGER and the reader's options, and the function gets the table.
`@reads_payments` does the same for PAYMENTS. A function that also has a parameter named `source`
gets the file's `Path` in it.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Command = Callable[..., None]


def date_option(help: str) -> Any:
    """An option that gives a `date`, for use in `Annotated`."""
    return typer.Option(parser=_parse_date, metavar="YYYY-MM-DD", help=help)


def reads_ledger(command: Command) -> Command:
    """Replace the command's first parameter by the argument LEDGER and the reader's options."""
    return _reading(command, "LEDGER")


def reads_payments(command: Command) -> Command:
    """Replace the command's first parameter by the argument PAYMENTS and the reader's options."""
    return _reading(command, "PAYMENTS")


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
) -> Any:
    from duecast.config import load_settings
    from duecast.ledger.read import LedgerOptions

    columns = {}
    for pair in column or ():
        name, equals, header = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{pair!r} is not NAME=HEADER", param_hint="--column")
        columns[name.strip()] = header
    zone = load_settings().zone
    return LedgerOptions(columns, date_order, decimal, sheet, encoding, skip_invalid, zone, _tell)


def _reading(command: Command, metavar: str) -> Command:
    table, *own = inspect.signature(
        command, annotation_format=Format.FORWARDREF
    ).parameters.values()
    shared = inspect.signature(_reader_options).parameters
    wants_source = any(parameter.name == "source" for parameter in own)

    def run(source: Path, **arguments: Any) -> None:
        from duecast.ledger import read

        reader = read.read_ledger if metavar == "LEDGER" else read.read_payments
        options = _reader_options(**{name: arguments.pop(name) for name in shared})
        if wants_source:
            arguments["source"] = source
        command(reader(source, options), **arguments)

    argument = typer.Argument(metavar=metavar, help="A CSV, Excel or Parquet file.")
    parameters = [
        table.replace(name="source", annotation=Annotated[Path, argument]),
        *(
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*own, *shared.values())
            if parameter.name != "source"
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


def _tell(note: str) -> None:
    typer.echo(f"duecast: {note}", err=True)
