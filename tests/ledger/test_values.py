"""Dates, amounts and currencies, one spelling at a time."""

from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest


def ledger(**columns):
    count = len(next(iter(columns.values())))
    usual = {"created_at": ["2024-01-03"] * count, "amount": ["5"] * count}
    columns = {"user_id": [f"u{index}" for index in range(count)]} | usual | columns
    return "\n".join(map(";".join, [columns, *zip(*columns.values(), strict=True)]))


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


DAYS = (
    "2024-01-31|2024/1/31|2024.01.31|31/01/2024|1/31/2024|31.1.2024|01-31-24|31/01/24|20240131|"
    "20240131.0|20,240,131|31012024|1312024|45322|45322.0|31 Jan 2024|31-JAN-24|31JAN2024|"
    "January 31st, 2024|Wed, 31 Jan 2024|2024-Jan-31|1/31/2024 12:00:00 AM|1706659200"
)
TIMES = (
    "2024-01-31T15:04:00|2024-01-31 15:04|2024-01-31 15:04:00.000|2024-01-31T15:04:00Z|"
    "2024-01-31 12:04:00-03:00|2024-01-31T20:34+0530|2024-01-31 15:04:00 UTC|1/31/2024 3:04 PM|"
    "31.01.2024, 15:04:00|20240131T150400Z|20240131150400|45322.6277778|1706713440000"
)


@pytest.mark.parametrize("text", DAYS.split("|"))
def test_day(read, text):
    assert read(ledger(created_at=[text]))["created_at"][0] == utc(2024, 1, 31)


@pytest.mark.parametrize("text", TIMES.split("|"))
def test_time_among_other_spellings(read, text):
    times = read(ledger(created_at=["2024-01-01", text, "1 Feb 2024"]))["created_at"]
    assert times.to_list() == [utc(2024, 1, 1), utc(2024, 1, 31, 15, 4), utc(2024, 2, 1)]


@pytest.mark.parametrize(
    "text",
    ["2023-02-29", "31/31/2024", "2024-01", "Jan 2024", "2024", "2.02E+07", "soon", "#VALUE!",
     "2024-01-31 25:00", "2024-01-31 10:00 EST", "240131", "7", "9" * 30, "2024-01-31 ٢٢:00"],
)  # fmt: skip
def test_not_a_date(refusal, text):
    message = refusal(ledger(settled_at=["2024-01-05", text]))
    assert f"row 3: settled_at {text!r} is not a date" in message


def test_order_of_day_and_month(read, refusal):
    text = ledger(created_at=["01/01/2024", "01/02/2024"])
    assert "'01/02/2024' in row 3 is ambiguous" in refusal(text)
    assert "--date-order dmy for 01 February 2024" in refusal(text)
    assert read(text, date_order="dmy")["created_at"][1] == utc(2024, 2, 1)
    assert read(text, date_order="mdy")["created_at"][1] == utc(2024, 1, 2)


def test_any_column_can_settle_the_order(read):
    text = ledger(created_at=["01/02/2024"], due_at=["25/02/2024"])
    assert read(text)["created_at"][0] == utc(2024, 2, 1)


def test_short_year_may_come_first(read, refusal):
    text = ledger(created_at=["24-01-15"])
    assert "--date-order ymd" in refusal(text)
    assert read(text, date_order="ymd")["created_at"][0] == utc(2024, 1, 15)


def test_mixed_orders(refusal):
    text = ledger(created_at=["25/01/2024", "01/26/2024"])
    assert "'25/01/2024' in row 2 is not month first, '01/26/2024' in row 3" in refusal(text)
    assert "row 3: created_at '01/26/2024' is not a date" in refusal(text, date_order="dmy")


def test_dates_half_converted_by_a_spreadsheet(refusal):
    converted = ["2024-03-01", "2024-05-01", "2024-11-01"]
    left = ["13/01/2024", "20/01/2024", "28/01/2024"]
    assert "swapped day and month" in refusal(ledger(created_at=converted + left))


def test_zone(read):
    written = ["2018-07-01", "2018-07-02T00:00:00Z", "2018-11-04", "2019-02-16 23:30"]
    times = read(ledger(created_at=written), zone=ZoneInfo("America/Sao_Paulo"))["created_at"]
    skipped_midnight, repeated_hour = utc(2018, 11, 4, 3), utc(2019, 2, 17, 1, 30)
    assert times.to_list() == [utc(2018, 7, 1, 3), utc(2018, 7, 2), skipped_midnight, repeated_hour]


def test_paid_on_the_day_of_creation_or_before(read):
    settled = ["2024-01-03", "2024-01-03 08:00", "2024-01-02"]
    text = ledger(created_at=["2024-01-03 15:00"] * 3, settled_at=settled)
    times = read(text, zone=ZoneInfo("Asia/Tokyo"))["settled_at"]
    assert times.to_list() == [utc(2024, 1, 3, 6), utc(2024, 1, 2, 23), utc(2024, 1, 1, 15)]


@pytest.mark.parametrize(
    "text",
    ["1234567.5", "1234567,5", "1,234,567.50", "1.234.567,50", "1\u00a0234\u00a0567,5",
     "1'234'567.50", "12,34,567.50", "1.2345675E+06", "1,2345675E+06", "$1,234,567.50",
     "R$ 1.234.567,50", "1234567,50 €", "+1234567.5 USD", "1234567.50001"],
)  # fmt: skip
def test_amount(read, text):
    assert read(ledger(amount=[text]))["amount"][0] == Decimal("1234567.5")


@pytest.mark.parametrize("text", ["5k", "1.2M", "10%", "about 5", "1,2,3", "1 2", "inf", "1e99"])
def test_not_an_amount(refusal, text):
    assert f"row 3: amount {text!r} is not an amount" in refusal(ledger(amount=["5", text]))


@pytest.mark.parametrize("text", ["-5", "(5.00)", "($5)", "$-5", "5-", "\u22125"])
def test_negative(read, text):
    assert read(ledger(amount=["8", text])).select("kind", "amount").row(1) == ("payment", 5)


@pytest.mark.parametrize("text", ["0", "0.00", "0.00001"])
def test_zero_is_left_out(read, notes, text):
    assert read(ledger(amount=["5", text]))["amount"].to_list() == [5]
    assert "left out amounts of zero in row 3" in notes[-1]


@pytest.mark.parametrize(
    "text",
    ["0", "00.00.0000", "00/00/00", "0000-00-00 00:00:00", "00000000", "01.01.1753", "1753-01-01",
     "1/0/1900", "1900-01-01T00:00:00", "12/30/1899", "0001-01-01", "1970-01-01", "31-Dec-4712",
     "9999-12-31"],
)  # fmt: skip
def test_a_placeholder_is_no_date(read, text):
    assert read(ledger(settled_at=["2024-01-05", text]))["settled_at"].count() == 1


@pytest.mark.parametrize("text", ["125.055", "125,055"])
def test_a_currency_of_three_decimals_settles_the_mark(read, refusal, text):
    assert read(ledger(amount=[text], currency=["KWD"]))["amount"][0] == Decimal("125.055")
    assert "ambiguous" in refusal(ledger(amount=[text, text], currency=["KWD", "USD"]))


@pytest.mark.parametrize(
    ("text", "point", "comma"), [("1.234", "1.234", 1234), ("1,234", 1234, "1.234")]
)
def test_doubtful_mark(read, refusal, text, point, comma):
    doubtful = ledger(amount=["5", text])
    assert f"{text!r} in row 3 is ambiguous" in refusal(doubtful)
    assert read(doubtful, decimal="point")["amount"][1] == Decimal(point)
    assert read(doubtful, decimal="comma")["amount"][1] == Decimal(comma)
    assert read(ledger(amount=["5,5", text]))["amount"][1] == Decimal(comma)
    assert read(ledger(amount=[text], credit_limit=["9000.00"]))["amount"][0] == Decimal(point)


def test_both_marks(refusal):
    text = ledger(amount=["1.5", "2,5"])
    assert "--decimal" in refusal(text)
    assert "row 2: amount '1.5' is not an amount" in refusal(text, decimal="comma")


@pytest.mark.parametrize(
    ("columns", "codes"),
    [
        ({"amount": ["$5", "6"]}, ["XXX", "XXX"]),
        ({"amount": ["€5", "£6", "7 CHF"]}, ["EUR", "GBP", "CHF"]),
        ({"currency": ["usd", ""]}, ["USD", "USD"]),
        ({"currency": ["€", "EUR"]}, ["EUR", "EUR"]),
        ({"amount": ["$5", "$6"], "currency": ["USD", "CAD"]}, ["USD", "CAD"]),
    ],
)
def test_currency(read, columns, codes):
    assert read(ledger(**columns))["currency"].to_list() == codes


@pytest.mark.parametrize(
    "columns",
    [
        {"amount": ["$5", "¥6"]},
        {"amount": ["€5", "$6"]},
        {"amount": ["€5", "£6", "7"]},
        {"amount": ["€5"], "currency": ["USD"]},
        {"amount": ["€5"], "credit_limit": ["£9"]},
        {"amount": ["€5"], "credit_limit": ["$9"]},
        {"amount": ["$5", "6 kr"], "currency": ["USD", "USD"]},
        {"currency": ["USD", "dollars"]},
    ],
)
def test_currencies_are_never_pooled(refusal, columns):
    assert "unclear" in refusal(ledger(**columns))
