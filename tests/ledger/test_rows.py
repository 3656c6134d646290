"""Invalid rows, repeats, derived ids and payments."""

import random

import pytest

from duecast.errors import DuecastError
from duecast.ledger.events import ledger_events
from duecast.ledger.read import read_payments
from duecast.ledger.table import EVENT_SCHEMA, SCHEMA

HEADER = "user_id,transaction_id,created_at,due_at,settled_at,amount,credit_limit\n"
GOOD = "a,t1,2024-01-03,2024-02-02,2024-01-23,50,100\n"
NO_IDS = "user_id,created_at,due_at,settled_at,amount\n"


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (",t2,2024-01-03,,,5,", "user_id is missing"),
        ("b,,2024-01-03,,,5,", "transaction_id is missing"),
        ("b,t2,,,,5,", "created_at is missing"),
        ("Total Energies,t2,,2024-02-02,,5,", "created_at is missing"),
        ("b,t2,2024-01-03,,,n/a,", "amount is missing"),
        ("1.66E+18,t2,2024-01-03,,,5,", "user_id '1.66E+18' was stored as a number"),
        ("#N/A,t2,2024-01-03,,,5,", "user_id '#N/A' is a spreadsheet error"),
        (f"b,{'t' * 252},2024-01-03,,,5,", f"transaction_id '{'t' * 60}' is longer than 251"),
        ("b,t2,1970-01-01,,,5,", "created_at '1970-01-01' is outside the years"),
        ("b,t2,2099-01-01,,,5,", "created_at '2099-01-01' is in the future"),
        ("b,t2,2024-01-03,,2099-01-01,5,", "settled_at '2099-01-01' is in the future"),
        ("b,t2,2024-01-03,2024-01-01,,5,", "due_at '2024-01-01' is before created_at"),
        ("b,t2,2024-01-03,,,1e15,", "amount '1e15' is not below"),
        ("b,t2,2024-01-03,,,5,-1", "credit_limit '-1' is negative"),
        ("b,t2,2024-01-03,,,1,250,9000", "the cell '9000' is past the last header"),
    ],
)
def test_invalid_row_is_named_and_skipped_only_when_asked(read, refusal, notes, row, fault):
    text = f"Title\n\n{HEADER}\n{GOOD}\n{row}\n"
    assert f"row 7: {fault}" in refusal(text)
    assert read(text, skip_invalid=True).equals(read(HEADER + GOOD))
    assert f"row 7: {fault}" in notes[0]


def test_skipping_is_advised_only_where_no_unpaid_money_is_lost(read, refusal, notes):
    paid, unpaid = ",t2,2024-01-03,,2024-01-09,5,\n", "b,t3,2024-02-30,,,1200.5,\n"
    assert "--skip-invalid" in refusal(HEADER + GOOD + paid)
    assert refusal(HEADER + GOOD + paid + unpaid).endswith("without 1,200.50 unpaid.")
    assert "--skip-invalid" not in refusal(HEADER + GOOD + paid + unpaid)
    read(HEADER + GOOD + paid + unpaid, skip_invalid=True)
    assert "skipped 2 of 3 rows as invalid, with 1,200.50 unpaid" in notes[0]


def test_every_skipped_row_is_named(read, notes):
    bad = [f"b,x{index},2024-02-30,,,5,\n" for index in range(30)]
    read(HEADER + "".join(bad[:29]) + GOOD + bad[29], skip_invalid=True)
    assert "skipped 30 of 31 rows" in notes[0]
    assert "row 11: created_at" in notes[0]
    assert notes[0].endswith("rows 12-30, 32")


def test_skipping_everything_is_refused(refusal):
    assert "no row is valid" in refusal(HEADER + "b,t2,,,,5,", skip_invalid=True)


def test_one_id_with_two_contents(read, refusal):
    text = HEADER + GOOD + GOOD.replace("50", "60") + GOOD.replace("t1", "t2")
    assert "row 2: transaction_id 't1'" in refusal(text)
    assert "row 3: transaction_id 't1'" in refusal(text)
    assert read(text, skip_invalid=True)["transaction_id"].to_list() == ["t2"]
    assert len(read(text, columns={"transaction_id": ""})) == 3


def test_rows_left_out_are_reported(read, notes):
    assert len(read(HEADER + GOOD + GOOD + "Grand total,,,,,100,")) == 1
    assert "totals in row 4" in notes[0]
    assert "exact repeats in row 3" in notes[1]


def test_ids_stay_text(read, notes):
    ids = ["NA", "None", "007", "7", "7.0", "1e10", "=1+1"]
    ledger = read(NO_IDS + "".join(f"{each},2024-01-03,,,5\n" for each in ids))
    assert ledger["user_id"].to_list() == sorted(ids)
    assert "count as user ids in rows 2-3" in notes[0]
    assert read(NO_IDS + "7.0,2024-01-03,,,5")["user_id"][0] == "7"


def test_derived_ids_survive_a_later_export(read, notes):
    twin = "a,2024-01-03,2024-02-02,{},50\n"
    first = read(NO_IDS + twin.format("") * 2)
    assert "identical rows count as separate transactions: rows 2-3" in notes[0]
    second = read(NO_IDS + twin.format("") + twin.format("2024-02-01"))
    reworded = "a,3 Jan 2024,2024-02-02,2024-03-01,$50.00\n"
    third = read(NO_IDS + "b,2023-01-01,,,9\n" + reworded + twin.format("2024-02-01"))[1:]
    assert first["transaction_id"].n_unique() == 2
    assert first["transaction_id"].equals(third["transaction_id"])
    paid_first = second.drop_nulls("settled_at").row(0)
    assert paid_first in third.rows()


def test_derived_ids_never_change(read):
    assert read(NO_IDS + "a,2024-01-03,,,50")["transaction_id"][0] == "row-aea41e79c841585d8cd7"


def test_whatever_is_returned_makes_valid_events(read):
    rng = random.Random(0)
    times = ["2024-01-03", "2024-01-05", "2024-01-04T23:59:59", "1980-01-01", "1979-12-31", "x", ""]
    money = ["5", "0", "0.00005", "0.00006", "-1", "999999999999999.99996", "1e14", "", "()"]
    ids = ["a", "b", "\u2003", "\x1f", "é" * 256, "é" * 257, ""]
    rows = [
        [
            rng.choice(ids),
            str(n).zfill(rng.choice([1, 251, 252])),
            *rng.choices(times, k=3),
            *rng.choices(money, k=2),
        ]
        for n in range(5000)
    ]
    ledger = read(HEADER + "\n".join(map(",".join, rows)), skip_invalid=True)
    assert len(ledger) > 20
    assert len(list(ledger_events(ledger))) == sum(
        ledger[name].count() for name in ("created_at", "settled_at")
    )


def test_damaged_files_give_a_table_or_a_message(read):
    rng = random.Random(1)
    pieces = [*',;"\n\r\0 -/.:e$9T', "é", "2024", ""]
    outcomes = set()
    for _ in range(100):
        text = list(HEADER + GOOD + 'b,t2,1/31/2024 3:04 PM,45400,,"$1,200.50",\n')
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice(pieces)
        try:
            outcomes.add(read("".join(text), skip_invalid=True).schema in (SCHEMA, EVENT_SCHEMA))
        except DuecastError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


PAYMENTS = (
    "payment_id,merchant_id,user_id,payment_date,amount,^device.*$,has_cbk\n"
    "1,0042,a,2019-12-01T23:16:32.812632,374.56,,FALSE\n"
    "2,NA,a,2019-12-02,5,d1,1\n"
)


def test_payments(read, notes):
    payments = read(PAYMENTS, read_payments)
    assert payments.columns == [*SCHEMA, "is_fraud", "merchant_id", "[^device.*$]"]
    assert [row[-3:] for row in payments.rows()] == [(False, "0042", None), (True, "NA", "d1")]
    assert notes == []


def test_invalid_payments(refusal):
    def message(text):
        return refusal(text, reader=read_payments)

    assert "no column for is_fraud" in message(HEADER + GOOD)
    assert "row 2: is_fraud 'maybe' is not true or false" in message(
        PAYMENTS.replace("FALSE", "maybe")
    )
    assert "is longer than" in message(PAYMENTS.replace("0042", "m" * 600))
