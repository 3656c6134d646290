import subprocess
import sys

import pytest

LEDGER = """Client,Invoice #,Date,Due Date,Total,Ccy,Status,Notes
a,1,2024-01-15,2024-02-14,100,EUR,Sent,
a,2,2024-01-20,2024-02-19,60,EUR,Sent,
a,3,2024-01-20,2024-02-19,7,EUR,Void,
=b,4,2024-01-20,2024-02-19,5000,JPY,Sent,
"""
PAYMENTS = """user_id,paid_at,amount,transaction_id,kind
a,2024-02-01,90,,
a,2024-02-20,95,,
a,2024-02-02,10,2,credit_note
=b,2024-03-01,1000,4,write_off
"""
# The command fails if it has loaded torch.
MAIN = "import atexit, os, sys; atexit.register(lambda: 'torch' in sys.modules and os._exit(9))"


@pytest.fixture
def check(tmp_path):
    (tmp_path / "ledger.csv").write_text(LEDGER)
    (tmp_path / "payments.csv").write_text(PAYMENTS)

    def check(*options):
        code = f"{MAIN}; from duecast.cli.main import main; main()"
        command = [sys.executable, "-c", code, "check", "ledger.csv", "--payments", "payments.csv"]
        return subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)

    return check


def test_it_gives_the_whole_account(check, tmp_path):
    done = check("--out", "understood.csv")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert {
        "user_id from 'Client'",
        "Not read: 'Notes'",
        "Left out void documents and drafts: row 4",
        "EUR 160.00 185.00 10.00 0.00 0.00 35.00",
        "JPY 5,000.00 0.00 0.00 1,000.00 4,000.00 0.00",
    } <= set(lines)
    assert (tmp_path / "understood.csv").read_text().splitlines()[1:] == [
        "a,1,2024-01-15,2024-02-14,2024-02-20,100.0000,,EUR,0.0000",
        "'=b,4,2024-01-20,2024-02-19,,5000.0000,,JPY,4000.0000",
        "a,2,2024-01-20,2024-02-19,2024-02-20,60.0000,,EUR,0.0000",
    ]


def test_as_of_a_day(check):
    assert "EUR 160.00 90.00 0.00 0.00 70.00 0.00" in " ".join(
        check("--as-of", "2024-02-01").stdout.split()
    )
    assert "0 debts" in check("--as-of", "2020-01-01").stdout


def test_it_replaces_no_file_that_it_read(check, tmp_path):
    assert check("--out", "payments.csv").returncode == 1
    assert (tmp_path / "payments.csv").read_text() == PAYMENTS
