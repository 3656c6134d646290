"""Output files that appear whole or not at all."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from duecast.core.cells import FORMULA, NUMBER
from duecast.errors import DuecastError


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write `frame`, with an apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    safe = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).with_columns(
        pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    )
    replace_file(path, safe.write_csv)


def write_parquet(frame: pl.DataFrame, path: Path) -> None:
    replace_file(path, frame.write_parquet)


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    if path.is_dir():
        raise DuecastError(f"{path} is a folder: name the file to write")
    if path.exists() and not path.is_file():  # a pipe or /dev/stdout must not be replaced
        write(path)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".duecast-") as folder:
        draft = Path(folder, path.name)
        write(draft)
        draft.replace(path)
