"""What holds for a cell of any column: padding, missing values, ids and labels."""

import polars as pl

from duecast.ledger.files import NUMBER_MARK

_PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
_INVISIBLE = "[\u00ad\u200b\u2060\ufeff]"
_MISSING = (
    r"(?i)^(n\.?/?a\.?|#n/a|<na>|\(?(null|none|blank|empty)\)?|nil|nan|nat|"
    r"\\n|[-\u2013\u2014]+|[?.])$"
)
_FRAUD_LABELS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "fraud"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False),
}

SPREADSHEET_ERROR = r"^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|ERROR!|#+)$"
ROUNDED_ID = r"^([0-9]+([.,][0-9]+)?[eE]\+[0-9]+|[0-9]\.[0-9]+[eE][0-9]+|[0-9]{16,}\.0)$"


def tidy(cells: pl.Series) -> pl.Series:
    """Text without its padding, and null where nothing is left. Other types stay as they are."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime):
        return cells
    text = cells.cast(pl.String).str.strip_chars(_PADDING)
    if text.str.ends_with('"').any():  # quoted after a space, or ="007" to keep the zeros
        text = text.str.replace(r'^=?"([^"]*)"$', "$1")
    return without(text, text == "")


def without(cells: pl.Series, unwanted: pl.Series) -> pl.Series:
    if not unwanted.any():
        return cells
    return pl.select(pl.when(~unwanted).then(cells)).to_series().alias(cells.name)


def means_missing(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.contains(_MISSING)


def as_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_suffix(NUMBER_MARK)


def parse_ids(cells: pl.Series) -> pl.Series:
    """Ids are text, so "007" and "NA" stay. Whole numbers that all became floats lose the ".0"."""
    ids = cells.cast(pl.String)
    if ids.str.contains(r"^[0-9]+\.0$").all():
        return ids.str.replace(r"^([0-9]{1,15})\.0$", "$1")
    is_ascii = (ids.str.len_bytes() == ids.str.len_chars()).all()
    if is_ascii:
        return ids
    return ids.str.normalize("NFC").str.replace_all(_INVISIBLE, "").str.replace_all(r"\p{Zs}", " ")


def parse_labels(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.to_lowercase()
    return text.replace_strict(_FRAUD_LABELS, default=None, return_dtype=pl.Boolean)
