"""The same ledger saved in many ways, and files that are no ledger."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from duecast.ledger import files
from duecast.ledger.table import SCHEMA

HEADER = "user_id,transaction_id,created_at,due_at,settled_at,amount\n"
BODY = (
    "007,t1,2024-01-03,2024-02-02,2024-01-23,1250.39\n"
    "José,t2,2024-01-15,2024-02-14,,55.5\n"
    "1661240395903230676,t3,2024-02-03,2024-03-04,2024-03-25,97\n"
)
CLEAN = HEADER + BODY
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


def test_clean_file(read, notes):
    ledger = read(CLEAN)
    times = [datetime(2024, *day, tzinfo=UTC) for day in ((1, 3), (2, 2), (1, 23))]
    assert ledger.schema == SCHEMA
    assert ledger.row(0) == ("007", "t1", *times, Decimal("1250.39"), None, "XXX")
    assert ledger["user_id"].to_list() == ["007", "José", "1661240395903230676"]
    assert notes == []


VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "title": 'Invoices over 5", by customer\n\nDate,2024-04-01\n' + CLEAN,
    "empty rows": HEADER + "\n,,,,,\n  \n" + BODY + "\n\n",
    "header words": 'Customer ID ,Invoice #,INVOICE DATE,"Due\nDate",Date Paid,Amount ($)\n' + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS),
    "quotes after spaces": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in ROWS),
    "protected zeros": CLEAN.replace("007", '="007"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": "," + HEADER + "".join(f"1,{line}\n" for line in BODY.splitlines()),
    "reversed": HEADER + "\n".join(reversed(BODY.splitlines())),
    "exact repeats": CLEAN + BODY,
    "totals": CLEAN + "Total,,,,,1402.89\n",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NULL", "n/a", "-", "NaT", "Unpaid")},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_reads_as_the_clean_file(read, name):
    assert read(VARIANTS[name]).equals(read(CLEAN))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named(read, refusal, encoding):
    assert "--encoding" in refusal(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).equals(read(CLEAN))
    assert "not a known encoding" in refusal(CLEAN, encoding="klingon")


def test_workbook_with_typed_cells_a_title_and_a_cover(read, tmp_path):
    first = ["007", "t1", date(2024, 1, 3), date(2024, 2, 2), 45314, 1250.39]
    rows = [["Receivables"], [], ROWS[0], first, *ROWS[2:]]
    path = workbook(tmp_path / "a.XLSX", Cover=[["Notes"]], Blank=[], Data=rows)
    assert read(path).equals(read(CLEAN))


def test_workbook_numbers_have_no_doubtful_mark(read, tmp_path):
    rows = [ROWS[0], [*ROWS[1][:5], 1.234], [*ROWS[2][:5], "1.234,5"]]
    amounts = read(workbook(tmp_path / "a.xlsx", Data=rows))["amount"]
    assert amounts.to_list() == [Decimal("1.234"), Decimal("1234.5")]


def test_workbook_id_that_lost_digits_is_refused_by_row(refusal, tmp_path):
    rows = [[], ROWS[0], [12, *ROWS[1][1:]], [1661240395903230676, *ROWS[2][1:]]]
    message = refusal(workbook(tmp_path / "a.xlsx", Data=rows))
    assert "1 of 2 rows" in message
    assert "row 4: user_id" in message
    assert "lost digits" in message


def test_failed_formula_is_not_taken_for_unpaid(refusal, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(ROWS, 2):
            sheet.write_row(index, 1, row)
        sheet.write_formula("F4", "=NA()", value="#N/A")
        sheet.write_formula("F6", "=B1+1", value="#VALUE!")
    assert "1 of 3 rows is invalid:\n  row 6: settled_at" in refusal(tmp_path / "a.xlsx")


def test_two_ledger_sheets_need_a_choice(read, refusal, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Old=ROWS[:2], New=ROWS)
    assert "--sheet" in refusal(path)
    assert "'Old', 'New'" in refusal(path, sheet="Newer")
    assert read(path, sheet="New").equals(read(CLEAN))


@pytest.mark.parametrize("time", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Asia/Tokyo")])
@pytest.mark.parametrize("money", [pl.Float32, pl.Float64, pl.Decimal(12, 2), pl.String])
def test_parquet_types(read, tmp_path, time, money):
    clean = read(CLEAN)
    clean.with_columns(
        pl.col(pl.Datetime).cast(time),
        pl.col(pl.Decimal).cast(money),
        pl.col("user_id").cast(pl.Categorical),
        tags=pl.lit(["a"]),
    ).write_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").equals(clean)


def test_named_columns(read, refusal):
    text = "CLIENTE,transaction_id,EMISSAO,due_at,settled_at,amount\n" + BODY
    assert "no column for user_id, created_at. The headers are 'CLIENTE'" in refusal(text)
    assert read(text, columns={"user_id": "cliente", "created_at": "EMISSAO"}).equals(read(CLEAN))
    assert "no header is 'X'" in refusal(text, columns={"user_id": "X"})
    assert "--column client is not one of" in refusal(text, columns={"client": "CLIENTE"})


def test_rival_headers(read, refusal):
    row = "\nAcme,17,2024-01-03,5"
    assert read("Customer,Customer No,Date,Amount" + row)["user_id"][0] == "17"
    assert "--column user_id=" in refusal("client_id,customer_id,date,amount" + row)
    assert "could each be user_id" in refusal("user_id,user_id,date,amount" + row)


@pytest.mark.parametrize("header", ["Paid Up", "Zahltag"])
def test_unrecognised_payment_dates_are_not_taken_for_unpaid(read, refusal, notes, header):
    text = CLEAN.replace("settled_at", header)
    assert f"settled_at, but it may be {header!r}" in refusal(text)
    assert read(text, columns={"settled_at": header}).equals(read(CLEAN))
    assert read(text, columns={"settled_at": ""})["settled_at"].count() == 0
    assert notes == []


def test_no_payment_dates_at_all_is_reported(read, notes):
    read("user_id,created_at,amount,region\na,2024-01-03,5,north")
    assert "every transaction counts as unpaid" in notes[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"\n,,\n", "is empty"),
        ("a.csv", HEADER.encode(), "no transactions"),
        ("a.csv", b'{"user_id": 1}', "found no column"),
        ("a.csv", (CLEAN + 'a,"t4,2024\n' + BODY).encode(), "quotation mark on line 5"),
        ("a.pdf", b"%PDF\xff\xfe\x80", "not utf-8 text"),
        ("a.xlsx", CLEAN.encode(), "not a workbook"),
        ("a.parquet", CLEAN.encode(), "not a Parquet file"),
        ("a.parquet", b"", "not a Parquet file"),
    ],
)
def test_wrong_file(refusal, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert refusal(tmp_path / name).startswith(str(tmp_path / name))
    assert message in refusal(tmp_path / name)


def test_folder_missing_file_and_limits(refusal, tmp_path, monkeypatch):
    assert "is a folder" in refusal(tmp_path)
    assert "no such file" in refusal(tmp_path / "absent.csv")
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(files.MAX_FILE_BYTES + 1)
    assert "limit of 2 GB" in refusal(tmp_path / "huge.csv")
    monkeypatch.setattr(files, "MAX_ROWS", 2)
    assert "the limit is 2 rows" in refusal(CLEAN)


def test_a_file_that_stops_in_mid_row_is_refused(read, refusal):
    rows = "user_id,created_at,amount,settled_at\na,2024-01-01,5,2024-01-09\nb,2024-01-02,7"
    assert "after 3 of 4 cells" in refusal(rows)
    assert read(rows + "\n")["settled_at"].null_count() == 1
    assert read(rows + ",")["settled_at"].null_count() == 1
