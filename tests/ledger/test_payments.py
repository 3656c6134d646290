"""A second file of payments."""

import random
from datetime import date, timedelta

import pytest

from duecast.errors import DuecastError
from tests.support.books import owed, settled

LEDGER = "user_id,transaction_id,created_at,due_at,amount\n"
TWO_DEBTS = LEDGER + "a,1,2024-01-15,2024-02-14,100\na,2,2024-01-20,2024-02-19,60\n"
PAYMENTS = "user_id,paid_at,amount,transaction_id,payment_id,kind\n"


@pytest.fixture
def with_payments(read, tmp_path):
    def with_payments(ledger, *rows, header=PAYMENTS, **options):
        (path := tmp_path / "payments.csv").write_text(header + "\n".join(rows) + "\n")
        return read(ledger, payments=path, **options)

    return with_payments


@pytest.mark.parametrize(
    ("rows", "first", "second"),
    [
        ([], 100, 60),
        (["a,2024-02-01,130"], "02-01", 30),
        (["a,2024-02-01,-130"], "02-01", 30),
        (["a,2024-02-01,50", "a,2024-02-01,50"], "02-01", 60),
        (["a,2024-02-01,50,,p", "a,2024-02-01,50,,p"], 50, 60),
        (["a,2024-02-01,50,,cash", "a,2024-02-02,50,,cash"], "02-02", 60),
        (["a,2024-02-01,70,2"], 90, "02-01"),
        (["a,2024-02-01,60,2,p", "a,2024-02-01,10,1,p"], 90, "02-01"),
        (["a,2024-02-01,60,2,p", "a,2024-02-01,10,1,p", "a,2024-02-03,70,,p,bounce"], 100, 60),
        (["a,2024-02-01,100", "a,2024-02-02,60", "a,2024-02-05,-100"], 40, 60),
        (["a,2024-02-01,200", "a,2024-02-02,1", "a,2024-02-05,-41"], "02-01", "02-02"),
        (["a,2024-02-01,100,1,,credit_note", "a,2024-05-01,20,2,,write_off"], 0, 40),
    ],
)
def test_payments(with_payments, rows, first, second):
    assert settled(with_payments(TWO_DEBTS, *rows)) == {"1": first, "2": second}


def test_other_headers_and_statuses(with_payments):
    header = "Client,Date Received,Amount Received,Invoice No,Status\n"
    rows = "a,2024-02-01,60,2,Succeeded", "a,2024-02-01,100,1,Failed"
    assert settled(with_payments(TWO_DEBTS, *rows, header=header)) == {"1": 100, "2": "02-01"}
    with pytest.raises(DuecastError, match=r"payments.csv: found no .* --payments-column paid_at="):
        with_payments(TWO_DEBTS, "a,2024-02-01,5", header="user_id,when,amount\n")


def test_amendments(with_payments):
    header = "user_id,paid_at,amount,transaction_id,kind,due_at\n"
    rows = (
        "a,2024-02-01,,1,extension,2024-06-01",
        "a,2024-02-01,20,2,dispute,",
        "a,2024-02-01,500,,limit,",
    )
    ledger = with_payments(TWO_DEBTS, *rows, "a,2024-03-01,60", header=header)
    assert settled(ledger) == {"1": 80, "2": 20}


def test_a_payment_that_names_a_loan_pays_its_instalments(with_payments):
    ledger = (
        "user_id,loan id,instalment,created_at,due_at,amount\n"
        "a,K,1,2024-01-01,2024-01-20,10\na,L,1,2024-01-15,2024-02-15,50\na,L,2,2024-01-15,2024-03-15,50\n"
    )
    assert settled(with_payments(ledger, "a,2024-02-10,70,L")) == {
        "K/1": 10,
        "L/1": "02-10",
        "L/2": 30,
    }


def test_what_names_nothing_known_is_reported(with_payments, notes):
    assert owed(with_payments(TWO_DEBTS, "a,2024-02-01,30,9", "z,2024-02-01,5")) == {
        "a": 130,
        "z": -5,
    }
    assert "30.00 is for debts that the ledger does not list, such as '9'" in notes[0]
    assert "5.00 is from users who have no debt in the ledger, such as 'z': row 3" in notes[1]


def test_payments_that_miss_their_payer_are_refused(with_payments):
    with pytest.raises(DuecastError, match="its ids look like 'A Ltd', and the ledger's like 'a'"):
        with_payments(TWO_DEBTS, "A Ltd,2024-02-01,30")
    with pytest.raises(DuecastError, match="'A Ltd' is not the user of the debt that it names"):
        with_payments(TWO_DEBTS, "A Ltd,2024-02-01,30,1", "a,2024-02-01,30,1")


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("a,2024-02-01,5,,", "has no currency, and the user's debts have several"),
        ("a,2024-02-01,5,1,USD", "is not in its debt's currency"),
        ("a,2024-02-01,-500,,EUR", "no earlier payment fits it"),
    ],
)
def test_money_that_cannot_be_placed_is_invalid(with_payments, row, fault):
    ledger = "user_id,id,date,amount,currency\na,1,2024-01-15,9,EUR\na,2,2024-01-15,9,USD\n"
    header, good = "user_id,paid_at,amount,transaction_id,currency\n", "a,2024-01-20,1,1,EUR"
    with pytest.raises(DuecastError, match=f"(?s){fault}.*would be wrong without"):
        with_payments(ledger, good, good, row, header=header)


DATED = "user_id,transaction_id,created_at,due_at,settled_at,amount\n"
SECOND_PAID = DATED + "a,1,2024-01-15,2024-02-14,,100\na,2,2024-01-20,2024-02-19,2024-02-10,60\n"


@pytest.mark.parametrize(
    ("rows", "first", "second"),
    [
        (["a,2024-02-10,60"], 100, "02-10"),
        (["a,2024-02-10,60,2"], 100, "02-10"),
        (["a,2024-02-01,25", "a,2024-02-10,45"], 90, "02-10"),
        (["a,2024-02-12,60"], 100, "02-12"),
        (["a,2024-05-01,60"], 40, "02-10"),
        (["a,2024-02-10,60", "a,2024-02-13,60,,,reversal"], 100, 60),
    ],
)
def test_a_date_of_payment_says_which_debt_and_never_pays_it_again(
    with_payments, rows, first, second
):
    assert settled(with_payments(SECOND_PAID, *rows)) == {"1": first, "2": second}


def test_recent_payments_date_the_newest_of_the_paid_debts(with_payments):
    ledger = (
        LEDGER.replace("\n", ",balance\n")
        + "a,1,2022-01-15,2022-02-14,60,0\na,2,2024-01-20,2024-02-19,60,0\n"
    )
    assert settled(with_payments(ledger, "a,2024-02-10,60")) == {"1": 0, "2": "02-10"}


@pytest.mark.parametrize("seed", range(5))
def test_payments_that_name_nothing_give_the_ledgers_own_dates_and_balances(
    read, with_payments, seed
):
    rng, ledger, paid = random.Random(seed), DATED, {}
    for number in range(300):
        user, amount = rng.choice("abc"), rng.choice([10, 20, 35])
        created = date(2024, 1, 1) + timedelta(rng.randrange(200))
        on = created + timedelta(rng.randrange(60)) if rng.random() < 0.8 else ""
        ledger += f"{user},{number},{created},{created + timedelta(30)},{on},{amount}\n"
        paid[user, on] = paid.get((user, on), 0) + amount
    both = with_payments(
        ledger, *(f"{user},{on},{amount}" for (user, on), amount in paid.items() if on)
    )
    assert (settled(both), owed(both)) == (settled(read(ledger)), owed(read(ledger)))


def test_a_payment_for_very_many_debts_fits_in_records_and_is_reversed_whole(with_payments):
    ledger = LEDGER + "".join(f"a,{n},2024-01-15,2024-02-14,1\n" for n in range(450))
    rows = [f"a,2024-02-01,1,{n},p" for n in range(450)]
    assert with_payments(ledger, *rows)["allocations"].list.len().drop_nulls().sort().to_list() == [
        50,
        200,
        200,
    ]
    assert owed(with_payments(ledger, *rows)) == {"a": 0}
    assert owed(with_payments(ledger, *rows, "a,2024-02-02,450,,p,reversal")) == {"a": 450}
