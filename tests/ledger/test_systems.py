"""Exports in the shapes of accounting systems, and the ways of printed reports."""

from zoneinfo import ZoneInfo

import pytest
import xlsxwriter

from duecast.ledger.read import LedgerOptions, read_export
from tests.support.books import owed, settled

# Each has one paid invoice, and 40 open of another.
EXPORTS = {
    "QuickBooks": """Studio\nTransaction List by Customer\n
,Date,Transaction Type,Num,Due Date,Amount,Open Balance
Kiln Co,,,,,,
,01/15/2024,Invoice,1,02/14/2024,"1,100.00",0.00
,02/13/2024,Payment,,,"-1,100.00",0.00
,03/15/2024,Invoice,2,04/14/2024,40.00,40.00
,03/16/2024,Sales Receipt,3,,9.00,0.00
Total for Kiln Co,,,,,$49.00,$40.00
TOTAL,,,,,$49.00,$40.00\n
"Monday, April 1, 2024 09:00 AM",,,,,,
""",
    "QuickBooks Desktop": """Type,Date,Num,Name,Terms,Due Date,Amount,Open Balance
Invoice,01/15/2024,1,Kiln Co,Net 30,02/14/2024,1100.00,
Invoice,03/15/2024,2,Kiln Co,Net 30,04/14/2024,90.00,40.00
""",
    "Xero": """*ContactName,*InvoiceNumber,*InvoiceDate,*DueDate,PlannedDate,Total,\
InvoiceAmountPaid,InvoiceAmountDue,Description,LineAmount,AccountCode,Currency,Type,Status
Kiln Co,1,15/01/2024,14/02/2024,20/02/2024,1100,1100,0,Clay,1000,200,GBP,Sales invoice,Paid
Kiln Co,1,15/01/2024,14/02/2024,20/02/2024,1100,1100,0,Glaze,100,260,GBP,Sales invoice,Paid
Kiln Co,2,15/03/2024,14/04/2024,,90,0,40,Clay,90,200,GBP,Sales invoice,Awaiting Payment
Kiln Co,CN-1,16/03/2024,,,-50,0,0,Clay,-50,200,GBP,Sales credit note,Paid
Kiln Co,3,17/03/2024,14/04/2024,,7,0,7,Clay,7,200,GBP,Sales invoice,Draft
""",
    "Stripe": """id,Amount Due,Currency,Customer,Customer Name,Date (UTC),Due Date (UTC),\
Ending Balance,Number,Paid,Paid At (UTC),\
Marked Uncollectible At (UTC),Voided At (UTC),Total,Amount Paid,Status
1,1100.00,eur,Kiln Co,K,2024-01-15 09:00,2024-02-14 09:00,0,N1,true,2024-02-13 10:00,,,\
1100.00,1100.00,paid
2,40.00,eur,Kiln Co,K,2024-03-15 09:00,,0,N2,false,,,,90.00,0.00,open
3,8.00,eur,Kiln Co,K,2024-03-15 09:00,,0,N3,false,,2024-03-20 09:00,,8.00,0.00,uncollectible
4,9.00,eur,Kiln Co,K,2024-03-15 09:00,,0,N4,false,,,2024-03-16 09:00,9.00,0.00,void
""",
    "SAP": """Account;Document Number;Document Type;Document Date;Posting Date;Net due date;\
Amount in local currency;Local Currency;Clearing Document;Clearing date
Kiln Co;1;RV;15.01.2024;15.01.2024;14.02.2024;1.100,00;EUR;14;20.02.2024
Kiln Co;13;DG;01.02.2024;01.02.2024;01.02.2024;100,00-;EUR;14;20.02.2024
Kiln Co;14;DZ;13.02.2024;13.02.2024;13.02.2024;1.000,00-;EUR;14;20.02.2024
Kiln Co;2;RV;15.03.2024;15.03.2024;14.04.2024;90,00;EUR;;00.00.0000
Kiln Co;15;DZ;20.03.2024;20.03.2024;20.03.2024;50,00-;EUR;;00.00.0000
Kiln Co;;;;;;40,00;EUR;;
""",
    "Zoho Books": """Invoice Date,Invoice ID,Invoice Number,Invoice Status,Customer ID,\
Customer Name,Due Date,SubTotal,Total,Balance,Item Name,Item Total
2024-01-15,901,1,Closed,Kiln Co,K,2024-02-14,1000,1100,0,Clay,500
2024-01-15,901,1,Closed,Kiln Co,K,2024-02-14,1000,1100,0,Glaze,500
2024-03-15,902,2,Overdue,Kiln Co,K,2024-04-14,80,90,40,Clay,80
""",
    "FreshBooks": """Client Name,Invoice #,Date Issued,Invoice Status,Date Paid,Item Name,Line Total
Kiln Co,1,2024-01-15,paid,2024-02-13,Clay,550
Kiln Co,1,2024-01-15,paid,2024-02-13,Glaze,550
Kiln Co,2,2024-03-15,sent,,Clay,40
""",
    "Odoo": """Number,Invoice Partner Display Name,Invoice/Bill Date,Due Date,Total Signed,\
Amount Due Signed,Payment Status,Status
1,Kiln Co,2024-01-15,2024-02-14,1100,0,In Payment,Posted
2,Kiln Co,2024-03-15,2024-04-14,90,40,Partially Paid,Posted
3,Kiln Co,2024-03-15,2024-04-14,7,7,Not Paid,Cancelled
""",
    "Business Central": """Posting Date,Document Type,Document No.,Customer No.,Amount,\
Remaining Amount,Due Date,Closed at Date
2024-01-15,Invoice,1,Kiln Co,1100,0,2024-02-14,2024-02-13
2024-02-13,Payment,G1,Kiln Co,-1150,0,2024-02-13,2024-03-15
2024-03-15,Invoice,2,Kiln Co,90,40,2024-04-14,1753-01-01
""",
}
UNDATED = {"QuickBooks Desktop", "Xero", "Zoho Books", "Odoo"}


@pytest.mark.parametrize("system", EXPORTS)
def test_an_export_is_read_without_options(tmp_path, system):
    (path := tmp_path / "export.csv").write_text(EXPORTS[system])
    reading = read_export(path, LedgerOptions(report=lambda _: None))
    assert (reading.files[0].system, owed(reading.ledger)) == (system, {"Kiln Co": 40})
    debts = settled(reading.ledger)
    assert (debts["1"], debts["2"]) == (0 if system in UNDATED else "02-13", 40)


def test_times_headed_utc_are_in_utc(read):
    ledger = read(
        "customer,Date (UTC),Amount (EUR)\na,2024-01-15 09:00,5\n", zone=ZoneInfo("Asia/Tokyo")
    )
    assert ledger["created_at"][0].hour == 9


@pytest.mark.parametrize(
    ("headers", "rows", "users"),
    [
        ("Account No,Customer Name", ["1200,a", "1200,b"], "ab"),
        ("Account No,Customer Name", ["1,a", "2,b"], "12"),
        ("Account No,Customer Name", ["1,a", "2,a", "1,b", "2,b"], None),
        ("Customer ID,Customer Name", ["1,a", "1,a Ltd"], "11"),
        ("user_id,client_id", ["1,a", "2,b"], "12"),
        ("user_id,client_id", ["1,a", "1,b"], None),
        ("user_id,Customer Name", ["1,a", "1,b", "2,c", "2,d"], None),
        ("Payer,Customer No", ["1,a", "1,b"], None),
    ],
)
def test_the_customer_column_is_never_guessed(read, refusal, headers, rows, users):
    text = f"{headers},date,amount\n" + "".join(
        f"{row},2024-01-1{n},5\n" for n, row in enumerate(rows)
    )
    if users:
        assert "".join(read(text)["user_id"]) == users
    else:
        assert all(repr(header) in refusal(text) for header in headers.split(","))


def test_a_rows_timestamp_is_not_taken_for_the_invoice_date(read, refusal):
    text = "user_id,invoice_date,created_at,amount\na,2024-01-15,2024-{} 10:00,5\n"
    assert "'created_at' and 'invoice_date' could each be" in refusal(text.format("09-02"))
    assert len(read(text.format("01-15"))) == 1


def test_names_that_look_the_same_are_the_same(read):
    names = "A B", "A\u00a0B", "A\u202fB", "A \u200bB"
    text = "customer,date,amount\n" + "".join(
        f"{name},2024-01-15,{n + 1}\n" for n, name in enumerate(names)
    )
    assert owed(read(text)) == {"A B": 10}


@pytest.mark.parametrize("total", ["a Total,,11", "Summe a,,11", "a,,11", ",,11"])
def test_subtotals(read, total):
    text = f"customer,date,amount\na,2024-01-15,5\na,2024-01-16,6\n{total}\nb,2024-01-15,7\n"
    assert owed(read(text)) == {"a": 11, "b": 7}


def test_a_merged_cell_holds_for_each_of_its_rows_and_a_blank_one_for_none(read, refusal, tmp_path):
    def workbook(merged):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(2, 1, ["customer", "date", "amount"])
            for row in (3, 4, 5):
                sheet.write_row(row, 2, ["2024-01-15", row])
            sheet.write(5, 1, "b")
            if merged:
                sheet.merge_range(3, 1, 4, 1, "a")
            else:
                sheet.write(3, 1, "a")
        return path

    assert owed(read(workbook(merged=True))) == {"a": 7, "b": 5}
    assert "row 5: user_id is missing" in refusal(workbook(merged=False))
