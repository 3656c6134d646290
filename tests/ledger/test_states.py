"""Statuses, balances, document types, line items and instalments in one file."""

import pytest

from duecast.ledger.events import events_by_user
from tests.support.books import owed, settled
from tests.support.events import at

HEADER = "customer,invoice,invoice date,due date,amount"
JAN, MARCH = "2024-01-15,2024-02-14", "2024-03-15,2024-04-14"


def table(extra, *rows):
    return "\n".join([HEADER + extra, *rows]) + "\n"


@pytest.mark.parametrize(
    ("headers", "cells", "result"),
    [
        ("status", "Paid", 0),
        ("status", "Awaiting Payment", 100),
        ("status", "Overdue 32 days", 100),
        ("state", "paid", 0),
        ("state,date paid", "TX,", 100),
        ("payment amount,payment date", "60,2024-02-01", 40),
        ("amount paid,amount credited", "60,30", 10),
        ("amount paid,written off", "60,30", 10),
        ("written off", "yes", 0),
        ("paid", "yes", 0),
        ("paid", "30", 70),
        ("paid", "2024-02-20", "02-20"),
        ("open balance", "40", 40),
        ("open balance", "", 0),
        ("amount paid,date paid", "25,2024-02-01", 75),
        ("amount paid,date paid", "120,2024-02-01", "02-01"),
        ("amount paid,date paid", ",2024-02-01", "02-01"),
        ("status,date paid", "Bounced,2024-02-01", 100),
        ("status,date paid", "Late,2024-02-20", "02-20"),
        ("status,date paid", "Some word,2024-02-20", "02-20"),
        ("status,payment status", "Posted,Paid", 0),
        ("amount due,date paid", "100,2024-02-01", "02-01"),
    ],
)
def test_what_a_row_says_was_paid(read, headers, cells, result):
    other = {"open balance": "50", "amount due,date paid": "50,"}.get(
        headers, "," * cells.count(",")
    )
    ledger = read(table(f",{headers}", f"a,1,{JAN},100,{cells}", f"b,2,{MARCH},50,{other}"))
    assert settled(ledger) == {"1": result, "2": 50}


@pytest.mark.parametrize("status", ["Void", "CANCELLED", "Draft"])
def test_a_void_row_is_left_out_even_if_it_is_incomplete(read, notes, status):
    ledger = read(
        table(",status", f"a,1,{JAN},100,Open", f"a,2,{JAN},7,{status}", f"a,,,,,{status}")
    )
    assert settled(ledger) == {"1": 100}
    assert "void documents and drafts in rows 3-4" in notes[0]


@pytest.mark.parametrize("cell", ["yes", "1", "2024-03-01"])
def test_a_column_of_its_own_may_say_void(read, cell):
    assert owed(
        read(table(",date paid,cancelled", f"a,1,{JAN},100,,{cell}", f"a,2,{MARCH},5,,"))
    ) == {"a": 5}


def test_an_unread_column_that_may_matter_is_reported(read, notes):
    read(table(",date paid,reversal reason", f"a,1,{JAN},100,,"))
    assert "may bear on what is owed: 'reversal reason'" in notes[0]


@pytest.mark.parametrize(
    ("terms", "due"),
    [("Net 30", "02-14"), ("2/10 net 45", "02-29"), ("7", "01-22"), ("Due on receipt", "01-15")],
)
def test_terms_give_the_due_date(read, terms, due):
    assert (
        f"{read(f'customer,date,terms,amount\na,2024-01-15,{terms},5\n')['due_at'][0]:%m-%d}" == due
    )


@pytest.mark.parametrize(
    ("extra", "debt", "credit"),
    [(",D/C", "100,D", "30,C"), ("", "100 DR", "30 CR"), ("", "100", "-30")],
)
def test_ways_to_mark_a_credit_for_an_invoice(read, extra, debt, credit):
    assert owed(read(table(extra, f"a,1,{JAN},{debt}", f"a,1,{JAN},{credit}", "------"))) == {
        "a": 70
    }


def test_a_debt_voided_on_a_known_day_was_owed_until_then(read):
    ledger = read(
        table(",status,voided at", f"a,1,{JAN},100,void,2024-04-01", f"a,2,{MARCH},5,open,")
    )
    assert owed(ledger) == {"a": 5}
    assert [event.void for event in next(events_by_user(ledger, at(80)))] == [False, False]


def test_written_off_and_disputed(read):
    rows = f"a,1,{JAN},100,Bad debt,30", f"a,2,{JAN},50,In dispute,", "b,3,2024-12-01,,5,Open,"
    ledger = read(table(",status,amount paid", *rows))
    events = ledger.drop_nulls("kind").select(
        "kind", "amount", ledger.drop_nulls("kind")["settled_at"].dt.strftime("%m-%d")
    )
    assert sorted(events.rows()) == [
        ("dispute", None, "02-14"),
        ("payment", 30, "01-15"),
        ("write_off", None, "08-12"),
    ]


def test_an_unknown_status_that_matters_is_asked_about(read, refusal):
    text = table(",status", f"a,1,{JAN},100,Storno", f"a,2,{JAN},5,Open")
    assert "'Storno' in row 2\nSay so with --status WORD=MEANING" in refusal(text)
    assert "--column" not in refusal(text)
    assert owed(read(text, statuses={"storno": "void"})) == {"a": 5}
    assert "cannot mean 'gone'" in refusal(text, statuses={"Storno": "gone"})


@pytest.mark.parametrize(
    ("headers", "cells", "fault"),
    [
        ("status", "Partially paid", "is partly paid, and no column says how much"),
        ("status,balance", "Paid,60", "is owed, but the status says paid"),
    ],
)
def test_a_row_that_does_not_say_what_is_owed_is_invalid(refusal, headers, cells, fault):
    other = "Paid,0" if "," in cells else "Open"
    assert fault in refusal(table(f",{headers}", f"a,1,{JAN},100,{cells}", f"a,2,{JAN},5,{other}"))


def test_a_running_balance_is_no_debts_own(read, notes):
    rows = f"a,1,{JAN},100,100", "a,p,2024-02-10,,-100,0", f"a,2,{MARCH},60,60"
    assert settled(read(table(",balance", *rows))) == {"1": "02-10", "2": 60}
    assert "'balance' is not read" in notes[0]


def test_debit_and_credit_columns(read):
    text = "customer,date,due date,debit,credit\na,2024-01-15,2024-02-14,100,\na,2024-02-20,,,70\n"
    assert owed(read(text)) == {"a": 30}


@pytest.mark.parametrize("sign", ["", "-"])
def test_types_with_either_sign(read, sign):
    rows = (
        f"a,1,{JAN},100,Invoice",
        f"a,2,{MARCH},100,Invoice",
        f"a,,2024-02-10,,{sign}80,Payment",
        f"a,c,2024-02-12,,{sign}20,Credit Memo",
        f"a,2,2024-04-01,,{sign}30,Payment",
        f"a,q,{MARCH},999,Estimate",
    )
    assert settled(read(table(",type", *rows))) == {"1": "02-10", "2": 70}


def test_an_unknown_type_that_matters_is_asked_about(read, refusal):
    text = table(",type", f"a,1,{JAN},100,Invoice", "a,x,2024-06-01,,-100,Journal Entry")
    assert "'Journal Entry' in row 3\nSay so with --type" in refusal(text)
    assert read(text, types={"Journal Entry": "write_off"})["kind"].to_list() == [None, "write_off"]
    assert owed(read(table(",type", f"a,1,{JAN},100,Retail", f"a,2,{JAN},1,Trade"))) == {"a": 101}


def test_a_credit_note_cancels_the_open_invoice_of_its_amount(read):
    rows = (
        f"a,1,{JAN},100,2024-02-14",
        f"a,2,{JAN},70,",
        "a,3,2024-01-20,2024-02-19,100,",
        "a,x,2024-01-21,,-100,",
    )
    assert settled(read(table(",date paid", *rows))) == {"1": "02-14", "2": 70, "3": 0}


def test_a_credit_note_that_the_balances_include_is_not_counted_again(read):
    rows = (
        f"a,1,{JAN},100,80,Invoice",
        "a,c,2024-01-20,,-20,0,Credit note",
        "a,d,2024-01-21,,-9,0,Credit note",
    )
    assert owed(read(table(",balance,type", *rows))) == {"a": 80}


@pytest.mark.parametrize(
    ("extra", "first", "second"),
    [
        (",item", "60,bolts", "40,nuts"),
        (",item", "110,bolts", "-10,discount"),
        (",item,line amount", "100,bolts,60", "100,nuts,40"),
    ],
)
def test_line_items_are_one_debt(read, extra, first, second):
    ledger = read(table(extra, f"a,1,{JAN},{first}", f"a,1,{JAN},{second}"))
    assert ledger["amount"].to_list() == [100]


@pytest.mark.parametrize(
    ("extra", "first", "second"), [("", "60", "40"), (",item", "50,x", "50,y")]
)
def test_rows_that_may_or_may_not_be_lines_are_asked_about(read, refusal, extra, first, second):
    text = table(extra, f"a,1,{JAN},{first}", f"a,1,{JAN},{second}", f"b,2,{JAN},{first}")
    assert "--repeated-ids add" in refusal(text)
    assert owed(read(text, repeated_ids="add"))["a"] == 100


def test_an_invoice_with_an_invalid_line_is_skipped_whole(read):
    rows = f"a,1,{JAN},60,x", f"a,1,{JAN},4o,y", f"a,2,{JAN},5,z"
    assert settled(read(table(",item", *rows), skip_invalid=True)) == {"2": 5}


@pytest.mark.parametrize("numbers", [("", "", ""), (",Installment #", ",1", ",2")])
def test_instalments(read, numbers):
    header, first, second = numbers
    text = (
        f"borrower,loan id,disbursed on,due date,amount{header}\n"
        f"a,L,2024-01-15,2024-03-15,60{second}\na,L,2024-01-15,2024-02-15,40{first}\n"
    )
    rows = read(text).select("transaction_id", "amount", "loan_amount").rows()
    assert rows == [("L/1", 40, 100), ("L/2", 60, 100)]


def test_the_highest_revision_stands(read):
    rows = (
        f"a,1,{JAN},100,0,,open",
        f"a,1,{JAN},80,1,2024-03-01,open",
        f"a,2,{JAN},5,0,,open",
        f"a,2,{JAN},5,1,,void",
    )
    assert settled(read(table(",revision,recorded_at,status", *rows))) == {"1": 80}


def test_a_limit_that_was_only_ever_zero_is_none(read):
    rows = f"a,1,{JAN},5,0", f"b,2,{JAN},5,900", f"b,3,{MARCH},5,0"
    assert read(table(",credit limit", *rows))["credit_limit"].to_list() == [None, 900, 0]
