"""Training sees a backdated payment, a bounce or a correction only from when it became known."""

from dataclasses import replace as changed
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from duecast.core.tokens import Token
from duecast.core.units import micros_of
from duecast.engine.engine import PartitionEvents
from duecast.evaluation.debts import debts_of
from duecast.ledger.events import events_in_order
from duecast.ledger.read import LedgerOptions, read_ledger
from duecast.models.delay.examples import build_examples
from duecast.models.delay.info import TrainingRecord
from duecast.models.delay.train import train_model
from duecast.models.delay.variants import VARIANTS
from duecast.models.folder import TRAINING_FILE, read_json
from duecast.models.score.cases import LATE_DAYS, cases_of
from tests.support.engine import Harness
from tests.support.events import DAY_ZERO, UTC_CALENDAR, amend, at, draw, repay, reverse, revised


def known_on(day, event):
    return replace(event, recorded_at_us=micros_of(at(day)))


def in_order(*events):
    return sorted(events, key=lambda event: event.order)


FIRST, PAID = draw("a", 0), repay("a", 30)
BACKDATED = in_order(FIRST, known_on(70, PAID), draw("b", 50), draw("c", 80))
BOUNCED = in_order(FIRST, PAID, draw("b", 50), reverse(PAID, 70), draw("c", 80))
VOIDED = in_order(FIRST, known_on(70, revised(FIRST, void=True)), draw("b", 50), draw("c", 80))


@pytest.mark.parametrize(
    ("events", "settled_seen"), [(BACKDATED, [0, 0, 1]), (BOUNCED, [0, 1, 0]), (VOIDED, [0, 0, 0])]
)
def test_each_transaction_is_predicted_from_what_was_known(events, settled_seen):
    examples = build_examples([events], None, UTC_CALENDAR)
    (tokens, *_), _ = examples.batch(examples.created.argsort())
    assert (tokens[:, :, Token.SETTLED] > 0).sum(1).tolist() == settled_seen
    assert (tokens[1, :, Token.CREATED] == DAY_ZERO).any()


@pytest.mark.parametrize(
    ("events", "until", "closed"),
    [(BACKDATED, 60, False), (BACKDATED, 71, True), (BOUNCED, 60, True), (BOUNCED, 71, False)],
)
def test_a_label_is_what_was_known_at_the_cutoff(events, until, closed):
    assert build_examples([events], at(until), UTC_CALENDAR).labels.closed[0] == closed


@pytest.mark.parametrize(
    ("events", "days_past_due"), [(BACKDATED, [30, 0]), (BOUNCED, [0, 45]), (VOIDED, [30, 0])]
)
def test_a_case_is_the_user_as_known_on_its_day(events, days_past_due):
    cases = cases_of(events, [DAY_ZERO + 60, DAY_ZERO + 75], UTC_CALENDAR)
    assert [case.aging.days_past_due for case in cases] == days_past_due


@pytest.mark.parametrize(
    ("amendment", "passed"),
    [
        (amend("extension", "a", 37, due=200), [2, 5]),
        (amend("dispute", "a", 37), [2, 5]),
        (amend("dispute", "a", 37, 50), LATE_DAYS),
    ],
)
def test_days_that_are_excused_make_no_case_bad(amendment, passed):
    [case] = cases_of([FIRST, amendment], [DAY_ZERO + 10], UTC_CALENDAR)
    assert [days for days, amounts in zip(LATE_DAYS, case.passing, strict=True) if amounts] == [
        *passed
    ]


def test_an_open_debt_is_late_only_from_its_extended_due_day():
    events = [FIRST, amend("extension", "a", 20, due=90), draw("b", 99)]
    assert build_examples([events], None, UTC_CALENDAR).labels.delay[0] == 10


def test_nothing_is_learned_from_a_book_without_payment_dates(tmp_path):
    def history(user):
        undated = replace(repay("a", 0, user=user), undated=True)
        return [
            draw("a", 0, user=user),
            undated,
            draw("b", 1, user=user),
            draw("c", 300, user=user),
        ]

    config = changed(VARIANTS["default"], max_epochs=1)
    train_model(map(history, "uvw"), None, UTC_CALENDAR, tmp_path / "m", config, progress=False)
    record = read_json(tmp_path / "m", TRAINING_FILE, TrainingRecord)
    assert (record.own_weight, record.scorecard_own_weight) == (0, 0)


def test_a_live_worker_dates_an_event_by_its_record_but_not_a_newcomers_history():
    run = Harness(replay=False)

    def send(day, *events):
        origins = SimpleNamespace(arrived_us=lambda _: micros_of(at(day)))
        run.engine.complete(run.engine.apply([PartitionEvents(0, events)], DAY_ZERO + day, origins))

    send(50, draw("a", 0), draw("b", 40))
    send(70, repay("a", 30), draw("c", 70))
    recorded = [event.recorded_at_us for event in run.account().history.recent_events()]
    assert recorded == [None, None, micros_of(at(70)), None]


def test_a_backtest_and_its_baselines_wait_for_a_backdated_payment(tmp_path):
    (ledger := tmp_path / "ledger.csv").write_text(
        "user_id,transaction_id,created_at,due_at,amount\n"
        "u,a,2024-01-01,2024-01-31,100\nu,b,2024-02-20,2024-03-21,100\n"
    )
    (payments := tmp_path / "payments.csv").write_text(
        "user_id,paid_at,amount,recorded_at\nu,2024-02-02,100,2024-03-11\n"
    )
    book = read_ledger(ledger, LedgerOptions(payments=payments))
    assert [event.identity[1][0] for event in events_in_order(book)] == ["a", "b", "r"]
    assert debts_of(book, UTC_CALENDAR).select("settled", "signed_delay").row(0) == (
        DAY_ZERO + 70,
        2,
    )
