"""The embedded engine with a model whose answers can be worked out by hand."""

from collections import defaultdict

import numpy as np

from duecast.config import Settings
from duecast.core.tokens import DelayOutput, Token
from duecast.engine.embedded import CallbackPublisher, EmbeddedEngine
from duecast.engine.engine import PartitionEvents
from duecast.engine.stepper import CORRECTION_SECONDS
from duecast.models.score.scorecard import prior_scorecard
from duecast.state.accounts import load_account
from duecast.state.sqlite import SqliteStore
from tests.support.events import DAY_ZERO


class FormulaPredictor:
    """Mean delay = 9 u^2 + the last log delay; the chance of over 30 days is that log over 5."""

    model_version = "formula"

    def __init__(self, scorecard=None):
        self.scorecard = scorecard or prior_scorecard()

    def predict(self, batches):
        return [self._predict(batch) for batch in batches]

    def _predict(self, batch):
        settled = (batch.tokens[:, :, Token.SETTLED] > 0).sum(1, keepdims=True)
        days = batch.tokens[:, :, Token.DELAY]
        recent = np.log1p(np.take_along_axis(days, settled - 1, axis=1).clip(0))
        mean = 9 * batch.candidates[:, :, 0] ** 2 + recent
        delays = np.repeat(mean[:, :, None], len(DelayOutput), axis=2)
        for column in (DelayOutput.P_LATE_5, DelayOutput.P_LATE_30):
            delays[:, :, column] = np.minimum(recent / 5, 1)
        return delays


class Harness:
    def __init__(self, replay=True, predictor=None, **settings):
        self.settings, self.store = Settings(**settings), SqliteStore()
        self.replay, self.predictor = replay, predictor or FormulaPredictor()
        self.outputs = defaultdict(list)
        self.scores = self.outputs["score-updated"]
        self.warnings = self.outputs["early-warning"]
        self.outcomes = self.outputs["retraining-outcomes"]
        self._start()

    def _start(self):
        publisher = CallbackPublisher(lambda topic, records: self.outputs[topic].extend(records))
        self.engine = EmbeddedEngine(
            self.store, self.predictor, publisher, self.settings, replay=self.replay
        )
        self.engine.claim([0])

    def restart(self):
        self.engine.save()
        self._start()

    def send(self, *events, repayments_waiting=False):
        """Returns the reasons for any refusals."""
        refusals = self.engine.process([PartitionEvents(0, events, repayments_waiting)])
        return [refusal.reason for refusal in refusals]

    def wait(self, seconds=CORRECTION_SECONDS):
        self._settle(self.engine.clocks[0].day, seconds)

    def advance(self, day):
        self._settle(DAY_ZERO + day, CORRECTION_SECONDS)

    def _settle(self, day, seconds):
        self.engine.stepper.now += seconds
        self.engine.complete(self.engine.advance(0, day, self.engine.stepper.now))

    def latest(self, user="u"):
        updates = [update for update in self.scores if update["user_id"] == user]
        return max(reversed(updates), key=lambda update: update["sequence"])

    def account(self, user="u"):
        self.engine.save()
        return load_account(self.store, user, self.engine.calendar)

    def warned(self, kind=None):
        return [(w["condition"], w["state"]) for w in self.warnings if kind in (None, w["kind"])]
