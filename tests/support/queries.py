"""A book streamed through the embedded engine into files, as `duecast demo` leaves one."""

from contextlib import closing

from duecast.api.app import make_app
from duecast.config import Settings
from duecast.decisions.desk import Desk
from duecast.engine.embedded import CallbackPublisher, replay
from duecast.queries.output_index import FILE_NAME, OutputIndex
from duecast.queries.service import Queries
from duecast.state.decisions import SqliteDecisions
from duecast.state.readers import SqliteReader
from duecast.state.sqlite import SqliteStore
from tests.support.engine import FormulaPredictor
from tests.support.events import DAY_ZERO, UTC_CALENDAR, draw, repay

FORMULA = FormulaPredictor()


def stream(events, day, predictor=FORMULA, store=None, index=None):
    """Returns the score updates."""
    updates = []

    def receive(topic, records):
        updates.extend(records if topic == "score-updated" else ())
        if index:
            index.add(topic, records)

    ordered = sorted(events, key=lambda event: event.order)
    replay(ordered, predictor, CallbackPublisher(receive), Settings(), store, DAY_ZERO + day)
    return updates


def late_payer(user="u"):
    """On day 200: two settled, one 70 days overdue and part paid, one not yet due."""
    return [
        draw("prompt", 0, user=user),
        repay("prompt", 20, user=user),
        draw("slow", 30, 300, user=user),
        repay("slow", 100, user=user),
        draw("overdue", 100, 400, user=user),
        repay("overdue", 120, 50, id="part", user=user),
        draw("new", 190, 200, user=user),
    ]


class Served:
    def __init__(self, folder, events, day=200, predictor=FORMULA, **settings):
        self.path, self.predictor = folder / "accounts.sqlite", predictor
        self.index = OutputIndex(UTC_CALENDAR, folder / FILE_NAME)
        with closing(SqliteStore(self.path)) as store:
            self.updates = stream(events, day, predictor, store, self.index)
        self.queries = Queries(
            SqliteReader(self.path),
            predictor,
            SqliteDecisions(folder / "decisions"),
            Settings(**settings),
        )

    def app(self, token=None, decision_token=None):
        return make_app(
            self.queries, Desk(self.queries, None), self.index, ["127.0.0.1"], token, decision_token
        )
