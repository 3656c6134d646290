from itertools import pairwise

import pytest

from duecast.config import Settings
from duecast.core.arrears import UsualDebts
from duecast.core.policy import DEFAULT_POLICY, proved_balance_e4
from duecast.core.profile import profile_of
from duecast.errors import DuecastError
from tests.support.decisions import perfect_payer
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay


def proved(events):
    profile = profile_of(sorted(events, key=lambda event: event.order), UTC_CALENDAR)
    usual = UsualDebts({"EUR": 100}, 100, 30)
    return proved_balance_e4(profile, "EUR", DAY_ZERO + 200, usual) / 10_000


def test_a_lower_score_never_gets_a_higher_limit():
    limits = [
        DEFAULT_POLICY.recommended_limit_e4("u", "EUR", s, "current", 1e7) for s in range(1001)
    ]
    assert all(low <= high for low, high in pairwise(limits))
    assert (limits[0], limits[-1]) == (0, 3e7)


def test_only_credit_that_was_used_and_repaid_proves_a_balance():
    assert proved(perfect_payer()) == 1000
    assert proved([*perfect_payer(), draw("more", 199, 50_000)]) == 1000
    rolling = [draw(str(day), day, 1000) for day in range(0, 200, 10)]
    assert proved(rolling + [repay(str(day), day + 29) for day in range(0, 170, 10)]) == 3000
    assert proved([draw("flash", 199, 10**6), repay("flash", 199.1)]) == proved([]) == 50


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("hold_seconds = 5", "version"),
        ('version = "1"\nmax_days = 5', "max_days"),
        ('version = "1"\nloss_given_default = 60', "loss_given_default"),
        ('version = "1"\nfixed_limits = {acme = {euro = 5}}', "acme"),
        (
            'version = "1"\nbands = [{from_score = 5, limit_multiple = 2}, '
            "{from_score = 9, limit_multiple = 1}]",
            "bands",
        ),
        ("version = ", "line 1|end of document"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, text, fault):
    (tmp_path / "policy.toml").write_text(text, "utf-8-sig")
    with pytest.raises(DuecastError, match=f"DUECAST_POLICY.*({fault})"):
        _ = Settings(policy=tmp_path / "policy.toml").credit_policy
