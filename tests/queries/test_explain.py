"""Every figure of an explanation is checked against a stream of the events that it supposes."""

import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from duecast.cli.main import app
from duecast.config import Settings
from duecast.core.profile import CreditProfile
from duecast.errors import DuecastError
from duecast.inference.local import LocalPredictor
from duecast.queries import explain
from duecast.queries.answers import Score
from duecast.queries.service import Queries, open_queries
from duecast.state.readers import SqliteReader
from tests.support.engine import FormulaPredictor
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay, reverse
from tests.support.queries import FORMULA, Served, late_payer, stream


def long_history():
    """With no limits, so each transaction bears on later ones, and an archived unpaid debt."""
    events = [draw("ancient", 0, 900, terms=150, limit=None)]
    for day in range(1, 161):
        events += [draw(f"t{day}", day, 50 + day, 2, None), repay(f"t{day}", day + 1 + day % 9)]
    return events


def troubled():
    bounced = repay("new", 192)
    lost = [draw("lost", 5, 20, currency="USD"), repay("lost", 150, kind="write_off")]
    return [*late_payer(), *lost, bounced, reverse(bounced, 194)]


@pytest.mark.parametrize(
    ("events", "worst"), [(late_payer(), "overdue"), (troubled(), None), (long_history(), None)]
)
def test_each_figure_is_what_the_stream_would_say(tmp_path, small_model, events, worst):
    model = LocalPredictor(small_model)
    served = Served(tmp_path, events, predictor=model)
    answer = served.queries.explain("u")

    def streamed(changed):
        # A repayment of nothing that is owed has the stream score the user on the day.
        return stream([*changed, repay("none", 200.9)], 200, model)[-1]["score"]

    shared = Score.model_fields.keys() & served.updates[-1].keys() - {"as_of", "reasons"}
    for name in shared:
        value = served.updates[-1][name]
        expected = pytest.approx(value, abs=1e-5) if isinstance(value, float) else value
        assert getattr(answer, name) == expected
    assert answer.model_dump()["reasons"] == served.updates[-1]["reasons"]
    assert answer.influences
    assert worst in (None, answer.influences[0].transaction_id)
    for each in answer.influences[:3]:
        others = [event for event in events if event.transaction_id != each.transaction_id]
        assert each.score_without == streamed(others) == answer.score - each.points
    assert answer.open_count == len(answer.open_transactions) > 0
    for each in answer.open_transactions:
        payment = repay(each.transaction_id, 200.5, id="now")
        assert each.score_if_repaid == streamed([*events, payment]) >= answer.score


def test_an_archived_debt_is_examined_only_within_the_budget(tmp_path, monkeypatch):
    queries = Served(tmp_path, long_history()).queries
    assert queries.explain("u").influences[0].transaction_id == "ancient"
    monkeypatch.setattr(explain, "MAX_REFOLDED_EVENTS", 300)
    assert "ancient" not in {each.transaction_id for each in queries.explain("u").influences}


def test_work_is_bounded_for_a_very_large_account(tmp_path, monkeypatch):
    events = [draw(f"t{n}", n / 100, 1 + n % 7, terms=100 + n % 2) for n in range(10_000)]
    events += [repay(f"t{n}", n / 100 + 0.001) for n in range(10_000) if n % 10]
    queries = Served(tmp_path, events, day=130).queries
    folded, apply = [], CreditProfile.apply
    monkeypatch.setattr(CreditProfile, "apply", lambda *a, **k: folded.append(1) or apply(*a, **k))

    answer = queries.explain("u")
    assert (answer.transaction_count, answer.open_count) == (10_000, 1000)
    assert len(answer.open_transactions) == explain.OPEN_PER_PAGE
    assert len(folded) < explain.MAX_REFOLDED_EVENTS + 10_000
    assert len(queries.open_transactions("u", 990, 100).open_transactions) == 10


def test_the_curve_is_the_models(tmp_path):
    curve = Served(tmp_path, late_payer()).queries.explain("u").delay_curve
    rest = [point.expected_delay_days - 9 * point.utilization**2 for point in curve]
    assert rest == pytest.approx([rest[0]] * 20, abs=1e-5)
    assert curve[-1].utilization == 1


def test_now_is_the_books_day_in_a_replay_and_today_when_live(tmp_path_factory):
    replayed = Served(tmp_path_factory.mktemp("old"), late_payer()).queries.score("u")
    assert (str(replayed.as_of), replayed.clock) == ("2024-07-19", "book")
    assert replayed.days_past_due == 70

    today = UTC_CALENDAR.day(datetime.now(UTC)) - DAY_ZERO + 1  # ahead, in case midnight passes
    live = Served(tmp_path_factory.mktemp("live"), [draw("a", today - 40)], today).queries
    assert (live.score("u").clock, live.score("u").days_past_due) == ("today", 10)


def test_an_answer_comes_from_one_model_though_a_promotion_falls_within_it(tmp_path):
    class Promoted(FormulaPredictor):
        calls = 0

        def predict(self, batches):
            self.calls += 1
            self.model_version = "new" if self.calls > 1 else "old"
            return [delays * (1 if self.calls > 1 else 0) for delays in super().predict(batches)]

    served = Served(tmp_path, late_payer())
    answer = Queries(
        SqliteReader(served.path), Promoted(), served.queries.decisions, Settings()
    ).explain("u")
    assert answer == served.queries.explain("u").model_copy(update={"model_version": "new"})


def test_the_command_prints_text_or_json(tmp_path, small_model):
    user = "[bold]:smile:\x1b[2J"
    served = Served(tmp_path, late_payer(user), predictor=FORMULA)
    command = ["explain", user, "--store", str(served.path), "--model", str(small_model)]
    answer = json.loads(CliRunner().invoke(app, [*command, "--json", "--open", "1"]).stdout)
    assert [each["unpaid"] for each in answer["open_transactions"]] == ["350.0000"]

    text = CliRunner().invoke(app, command).stdout
    assert f"User {user!r}: score {answer['score']}, overdue" in text
    assert "350.00 EUR" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("content", [None, b"", b"not a database, though long enough" * 9])
def test_a_wrong_store_is_refused_and_left_as_it_was(tmp_path, content):
    path = tmp_path / "accounts.sqlite"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(DuecastError, match=r"accounts\.sqlite"):
        open_queries(Settings(), path, tmp_path).__enter__()
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [content] * (content is not None)
