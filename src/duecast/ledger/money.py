"""Amounts as people write them, and the currency that they are in."""

import polars as pl

from duecast.core.events import NO_CURRENCY
from duecast.errors import DuecastError
from duecast.ledger.cells import without
from duecast.ledger.files import NUMBER_MARK
from duecast.ledger.options import DecimalMark
from duecast.ledger.table import MONEY

_SIGN = r"[A-Z]{3}|[A-Z]{0,3}\p{Sc}|kr\.?|Rs\.?|Fr\.?|Rp|RM|R|zł|Kč|Ft|元|円"
_PARTS = (
    rf"^(?<minus>[-(])?\+? ?(?<before>{_SIGN})? ?(?<inner>[-(])?"
    r"(?<number>[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]+)?)"
    rf"\)? ?(?<after>{_SIGN})?\)?(?:(?<trailing>-|CR|Cr)|DR|Dr)?$"
)
_SIGN_CODES = {
    **{"€": "EUR", "£": "GBP", "₹": "INR", "₦": "NGN", "₩": "KRW", "₺": "TRY", "₽": "RUB"},
    **{"US$": "USD", "R$": "BRL", "A$": "AUD", "CA$": "CAD", "zł": "PLN", "Kč": "CZK"},
}
_NEVER_DOLLARS = [code for sign, code in _SIGN_CODES.items() if "$" not in sign]
_THREE_DECIMALS = ["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"]
_CODE = "^[A-Z]{3}$"
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_PLAIN = r"^-?[0-9]+(\.[0-9]+)?$"
_COULD_BE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"


def parse_money(
    cells: pl.DataFrame, rows: pl.Series, mark: DecimalMark | None, currencies: pl.Series
) -> pl.DataFrame:
    """Each column of `cells` as money or null, and as NAME_sign the currency sign beside it.

    One decimal mark holds for all columns.
    """
    typed = [column.name for column in cells if column.dtype.is_numeric()]
    text = cells.select(pl.all().cast(pl.String))
    untyped = text.drop(typed)
    if mark != "comma" and all(_is_plain(column) for column in untyped):
        return text.select(
            pl.all().cast(MONEY, strict=False),
            *(pl.lit(None, pl.String).alias(f"{name}_sign") for name in cells.columns),
        )
    text = text.with_columns(pl.col(typed).str.replace(r"^([^e]*)$", f"${{1}}{NUMBER_MARK}"))
    has_mills = (
        currencies.cast(pl.String).str.to_uppercase().is_in(_THREE_DECIMALS).fill_null(False)
    )
    spellings = text.with_columns(row=rows, has_mills=has_mills)
    spellings = spellings.unpivot(index=["row", "has_mills"], value_name="text").drop_nulls()
    spellings = spellings.sort("has_mills", maintain_order=True)
    spellings = spellings.unique("text", keep="first", maintain_order=True)
    readings = spellings.with_columns(_readings(spellings["text"]))
    value = readings[mark or _only_mark(readings)]
    return text.select(
        pl.all().replace_strict(readings["text"], value, default=None, return_dtype=MONEY),
        pl.all()
        .replace_strict(readings["text"], readings["sign"], default=None)
        .name.suffix("_sign"),
    )


def parse_currency(stated: pl.Series, signs: list[pl.Series]) -> pl.Series:
    """Each row's code, from its currency cell and the signs in its amounts. Null when in doubt.

    A sign that several countries use, such as $, is harmless only while it has no rival.
    """
    labels = pl.DataFrame([stated.cast(pl.String), *signs])
    distinct = labels.unique()
    own = pl.col(stated.name)
    own = pl.when(own.str.contains("^[A-Za-z]{3}$")).then(own.str.to_uppercase()).otherwise(own)
    said = pl.concat_list(own, *(sign.name for sign in signs)).list.drop_nulls()
    said = said.list.eval(pl.element().replace(_SIGN_CODES)).list.unique()
    is_code = pl.element().str.contains(_CODE)
    distinct = distinct.with_columns(
        codes=said.list.filter(is_code),
        symbols=said.list.filter(~is_code),
        legible=own.str.contains(f"^(?:{_SIGN})$").fill_null(True),
    ).filter("legible", pl.col("codes").list.len() <= 1, pl.col("symbols").list.len() <= 1)

    code, symbol = pl.col("codes").list.first(), pl.col("symbols").list.first()
    codes = distinct.select(code.drop_nulls().unique()).to_series()
    if codes.is_empty():
        unstated = pl.lit(NO_CURRENCY)
    else:
        unstated = pl.when(symbol.is_null() & (len(codes) == 1)).then(pl.lit(codes[0]))
    has_rival = symbol.is_not_null() & (symbol.drop_nulls().n_unique().over(code) > 1)
    contradicts = symbol.eq_missing("$") & code.is_in(_NEVER_DOLLARS).fill_null(False)
    resolved = distinct.select(
        *labels.columns, code=pl.when(~has_rival, ~contradicts).then(code.fill_null(unstated))
    )
    joined = labels.join(resolved, labels.columns, "left", nulls_equal=True, maintain_order="left")
    return joined["code"].alias(stated.name)


def _is_plain(text: pl.Series) -> bool:
    doubtful = text.str.contains(_COULD_BE_THOUSANDS)
    return text.str.contains(_PLAIN).all() and not doubtful.any()


def _readings(text: pl.Series) -> pl.DataFrame:
    """The value under each decimal mark, null where that mark cannot be the one."""
    plain = text.str.normalize("NFKC").str.replace_many({"\u2212": "-", "\u2019": "'"})
    parts = plain.str.replace_all(" +", " ").str.extract_groups(_PARTS).struct.unnest()
    number = parts["number"]
    before, after = pl.col("before"), pl.col("after")
    minus = pl.when(pl.coalesce("minus", "inner", "trailing").is_not_null()).then(pl.lit("-"))
    # An exponent is written by a program, which never groups thousands.
    scientific = without(number, ~number.str.contains("[eE]")).str.replace(",", ".")
    values = {}
    for name, (mark, group) in _MARKS.items():
        grouped = rf"[1-9][0-9]{{0,2}}([{group}' ][0-9]{{2,3}})*[{group}' ][0-9]{{3}}"
        fits = number.str.contains(rf"^([0-9]*|{grouped})([{mark}][0-9]+)?$")
        digits = without(number, ~fits).str.replace_all(f"[{group}' ]", "").str.replace(",", ".")
        signed = minus.fill_null("") + digits.fill_null(scientific)
        values[name] = signed.cast(MONEY, strict=False)
    # Of "$5 CAD" the code says more.
    sign = pl.when(after.str.contains(_CODE)).then(after).otherwise(pl.coalesce(before, after))
    return parts.select(**values, sign=sign)


def _only_mark(readings: pl.DataFrame) -> DecimalMark:
    def first(which: pl.Expr) -> str | None:
        found = readings.filter(which)
        return f"{found['text'][0]!r} in row {found['row'][0]}" if len(found) else None

    point, comma = pl.col("point"), pl.col("comma")
    needs_point = first(point.is_not_null() & comma.is_null())
    needs_comma = first(comma.is_not_null() & point.is_null())
    choices = "--decimal point or --decimal comma"
    if needs_point and needs_comma:
        raise DuecastError(
            f"{needs_point} has a decimal point and {needs_comma} a decimal comma: "
            f"correct one, or give {choices}"
        )
    if not (needs_point or needs_comma) and (doubtful := first(point != comma)):
        # In a currency of three decimals, a point sets them off, as does a comma in every amount.
        has_mills = pl.col("has_mills") | pl.col("sign").is_in(_THREE_DECIMALS).fill_null(False)
        if not first((point != comma) & ~has_mills):
            if not first(point > comma):
                return "point"
            if not first((point <= comma) & has_mills & (point != 0)):
                return "comma"
        raise DuecastError(
            f"{doubtful} is ambiguous, as its mark may set off decimals or thousands: "
            f"name the decimal mark with {choices}"
        )
    return "comma" if needs_comma else "point"
