"""Dates and times as people write them. A value that is no date becomes null."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl

from duecast.errors import DuecastError
from duecast.ledger.cells import as_text, without
from duecast.ledger.options import DateOrder
from duecast.ledger.table import TIME

# Words, and the dates that databases and spreadsheets write where there is none.
_NO_DATE = (
    r"(?i)^(unpaid|not paid|open|pending|outstanding|0+(\.0+(e\+0)?)?|0+[-./]0+[-./]0+|"
    r"({years})[-./]?(00?|0?1|12)[-./]?(00?|0?1|30|31)|"
    r"(00?|0?1|12|30|31|jan|dec)[-./ ](00?|0?1|12|30|31|jan|dec),?[-./ ]({years}))([ T].*)?$"
).format(years="0000|0001|1753|1899|1900|1901|1970|2999|4712|9999")
_ISO_FORMATS = ("%F", "%FT%T%.f%#z", "%FT%T%.f", "%F %T%.f")
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?<day>.+?)"
    r"(?:[t ,]+(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?<second>:[0-9]{2}(?:[.,][0-9]+)?)?"
    r" ?(?:(?<half>[ap])\.?m\.?)? ?(?<offset>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
# Applied in turn, these leave three fields with hyphens between them.
_DAY_REWRITES = (
    (r"(\d)(st|nd|rd|th)\b", "$1"),
    (r"\bsept\b", "sep"),
    (r"^(\d{1,2})(\d\d)((?:19|20)\d\d)$", "$1-$2-$3"),  # no month is 19 or 20, so the year is last
    (r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3"),
    (r"^(\d{1,2})([a-z]{3})(\d+)$", "$1-$2-$3"),
    (r"[-/., ]+", "-"),
)
_PLAIN_DAYS = {
    r"^\d{4}-\d+-\d+$": "%Y-%m-%d",
    r"^\d{4}-[a-z]": "%Y-%B-%d",
    r"^\d\d?-[a-z]+-\d{4}$": "%d-%B-%Y",
    r"^\d\d?-[a-z]+-\d\d$": "%d-%B-%y",
    r"^[a-z]+-\d+-\d{4}$": "%B-%d-%Y",
    r"^[a-z]+-\d+-\d\d$": "%B-%d-%y",
}
_LONG_YEAR, _SHORT_YEAR = r"^\d\d?-\d\d?-\d{4}$", r"^\d\d?-\d\d?-\d\d$"
_ORDERED_DAYS: dict[DateOrder, dict[str, str]] = {
    "dmy": {_LONG_YEAR: "%d-%m-%Y", _SHORT_YEAR: "%d-%m-%y"},
    "mdy": {_LONG_YEAR: "%m-%d-%Y", _SHORT_YEAR: "%m-%d-%y"},
    "ymd": {r"^\d\d-\d\d?-\d\d?$": "%y-%m-%d"},
}
_SERIAL_ZERO = date(1899, 12, 30)
_HOUR = pl.duration(hours=1)


def parse_times(
    cells: pl.DataFrame, rows: pl.Series, order: DateOrder | None, zone: ZoneInfo
) -> pl.DataFrame:
    """Every column of `cells` in UTC. One order of day and month holds for them all."""
    times = {column.name: _from_iso(column, zone) for column in cells}
    others = pl.concat(
        pl.DataFrame({"row": rows, "text": column})
        .with_row_index()
        .filter(column.is_not_null() & times[column.name].is_null())
        .with_columns(pl.col("text").cast(pl.String), column=pl.lit(column.name))
        for column in cells
    )
    if len(others):
        spellings = others.unique("text", keep="first", maintain_order=True)
        spellings = spellings.with_columns(_parts(spellings["text"]))
        days = _days(spellings, order)
        _refuse_swapped(spellings, days, pl.concat(times.values()), zone)
        parsed = spellings.select("text", time=_from_spelling(spellings, days, zone))
        for (name,), own in others.join(parsed, on="text").group_by("column"):
            own = own.sort("index")
            times[name] = times[name].scatter(own["index"], own["time"])
    return pl.DataFrame(times)


def is_placeholder(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return without(text, text.str.starts_with("20")).str.contains(_NO_DATE).fill_null(False)


def holds_dates(cells: pl.Series) -> bool:
    """Whether most of a column's first values are dates. Bare numbers could be anything."""
    text = cells.drop_nulls().head(200).cast(pl.String)
    day = _parts(without(text, text.str.contains(r"^[0-9]+[.,]?[0-9]*$")))["day"]
    formats = (_PLAIN_DAYS, *_ORDERED_DAYS.values())
    readable = pl.select(pl.coalesce(_read_days(day, each) for each in formats)).to_series()
    return readable.count() * 2 > len(text)


def _from_iso(cells: pl.Series, zone: ZoneInfo) -> pl.Series:
    """The quick way, for typed columns and for the usual spellings of ISO 8601."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return _in_utc(cells, zone)
    text = cells.cast(pl.String)
    text = without(text, text.str.slice(4, 1) != "-")
    text = without(text, text.str.slice(0, 4).cast(pl.UInt16, strict=False).is_null())
    times = text.clear(len(text)).cast(TIME)
    sample = text.drop_nulls().head(100)
    for layout in _ISO_FORMATS:
        if sample.str.to_datetime(layout, time_unit="us", strict=False).count():
            parsed = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
            times = times.fill_null(_in_utc(parsed, zone))
    return times


def _in_utc(times: pl.Series, zone: ZoneInfo) -> pl.Series:
    if getattr(times.dtype, "time_zone", None):
        return times.dt.convert_time_zone("UTC").cast(TIME)
    wall = pl.lit(times.cast(pl.Datetime("us")))
    # Where clocks skip midnight, that day starts an hour later.
    local = pl.coalesce(
        each.dt.replace_time_zone(zone.key, ambiguous="earliest", non_existent="null")
        for each in (wall, wall + _HOUR)
    )
    return pl.select(local.dt.convert_time_zone("UTC").alias(times.name)).to_series()


def _parts(text: pl.Series) -> pl.DataFrame:
    plain = (
        as_text(text)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace(r"^(\d+)[.,]0+$", "$1")
        .str.replace(r"^(\d\d)[,. ](\d{3})[,. ](\d{3})$", "$1$2$3")
        .str.replace(r"^((?:19|20)\d{6})[t ]?(\d\d)(\d\d)(\d\d)(z|[+-].*)?$", "$1 $2:$3:$4$5")
    )
    parts = plain.str.extract_groups(_PARTS).struct.unnest()
    written = day = parts["day"].unique()
    for pattern, replacement in _DAY_REWRITES:
        day = day.str.replace_all(pattern, replacement)
    return parts.with_columns(
        pl.col("day").replace(written, day.str.strip_chars("-")), number=plain.str.replace(",", ".")
    )


def _read_days(day: pl.Series, formats: dict[str, str]) -> pl.Series:
    readings = (
        without(day, ~day.str.contains(shape)).str.to_date(layout, strict=False)
        for shape, layout in formats.items()
    )
    return pl.select(pl.coalesce(readings)).to_series()


def _days(spellings: pl.DataFrame, order: DateOrder | None) -> pl.Series:
    distinct = spellings.unique("day", keep="first", maintain_order=True).drop_nulls("day")
    day = distinct["day"]
    read = _read_days(day, _PLAIN_DAYS | _ORDERED_DAYS[order or _only_order(distinct)])
    return spellings["day"].replace_strict(day, read, default=None, return_dtype=pl.Date)


def _only_order(spellings: pl.DataFrame) -> DateOrder:
    """The order that reads every date, provided that no other does and reads them differently."""
    day = spellings["day"]
    read = {order: _read_days(day, formats) for order, formats in _ORDERED_DAYS.items()}
    read["ymd"] = without(read["ymd"], read["ymd"].dt.year() > datetime.now(UTC).year + 1)
    readable = pl.select(pl.coalesce(read.values()).is_not_null()).to_series()
    fitting = [order for order, days in read.items() if days.count() == readable.sum()]
    if not fitting:
        day_first, month_first = (
            _where(spellings, readable & read[order].is_null()) for order in ("mdy", "dmy")
        )
        raise DuecastError(
            f"the dates follow no single order ({day_first} is not month first, {month_first} is "
            "not day first): correct them, or give --date-order dmy or --date-order mdy"
        )
    for other in fitting[1:]:
        if (differs := read[fitting[0]] != read[other]).any():
            choices = " or ".join(
                f"--date-order {order} for {read[order].filter(differs)[0]:%d %B %Y}"
                for order in fitting
            )
            raise DuecastError(f"{_where(spellings, differs)} is ambiguous: give {choices}")
    return fitting[0]


def _refuse_swapped(
    spellings: pl.DataFrame, days: pl.Series, iso: pl.Series, zone: ZoneInfo
) -> None:
    """A spreadsheet of another country turns 03/04 into the wrong date and leaves 13/04 as text."""
    is_text = spellings["day"].str.contains(f"{_LONG_YEAR}|{_SHORT_YEAR}") & days.is_not_null()
    left = days.filter(is_text)
    if left.n_unique() < 3 or (left.dt.day() <= 12).any():
        return
    converted = iso.drop_nulls().dt.convert_time_zone(zone.key).dt.date()
    if converted.n_unique() >= 3 and (converted.dt.day() <= 12).all():
        raise DuecastError(
            f"only days after the 12th are written like {_where(spellings, is_text)}, so a "
            "spreadsheet has probably swapped day and month in the rest: export the file again"
        )


def _from_spelling(spellings: pl.DataFrame, days: pl.Series, zone: ZoneInfo) -> pl.Series:
    hour, half, number = pl.col("hour").cast(pl.Int64), pl.col("half"), pl.col("number")
    hour = (
        pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    )
    iso = pl.format(
        "{}T{}:{}{}{}",
        pl.lit(days),
        hour.fill_null(0),
        pl.col("minute").fill_null("00"),
        pl.col("second").str.replace(",", ".").fill_null(":00"),
        pl.col("offset").str.replace("^[a-z]+$", "+00").fill_null(""),
    )

    def value(shape: str) -> pl.Expr:
        return pl.when(number.str.contains(shape)).then(number).cast(pl.Float64, strict=False)

    serial_seconds = (value(r"^\d{5}(\.\d+)?$") * 86_400).round().cast(pl.Int64)
    unix_seconds = pl.coalesce(value(r"^1\d{9}(\.\d+)?$"), value(r"^1\d{12}$") / 1000)
    forms = spellings.select(
        offset=iso.str.to_datetime("%FT%T%.f%#z", time_unit="us", strict=False),
        wall=iso.str.to_datetime("%FT%T%.f", time_unit="us", strict=False),
        serial=pl.lit(_SERIAL_ZERO).cast(pl.Datetime("us")) + pl.duration(seconds=serial_seconds),
        unix=(unix_seconds * 1e6).round().cast(pl.Int64).cast(TIME),
    )
    return pl.select(pl.coalesce(_in_utc(form, zone) for form in forms)).to_series()


def _where(spellings: pl.DataFrame, which: pl.Series) -> str:
    first = spellings.filter(which).row(0, named=True)
    return f"{first['text']!r} in row {first['row']}"
