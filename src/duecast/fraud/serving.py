"""Fraud scores for the engine: `engine.ports.FraudCheck`. Loads no torch."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from duecast.core.account import Account
from duecast.core.events import Event, Transaction
from duecast.core.forecasts import FraudVerdict
from duecast.core.view import Floats
from duecast.engine.estimates import in_batches_by_length
from duecast.fraud.budget import BudgetThreshold
from duecast.fraud.folder import FraudInfo
from duecast.fraud.reports import ReportIndex
from duecast.fraud.view import FraudInputs, FraudView, fraud_view, stack_fraud_views
from duecast.fraud.window import add_payment

Predict = Callable[[Sequence[FraudInputs]], list[Floats]]


class FraudScorer:
    def __init__(self, info: FraudInfo, predict: Predict, budget: float) -> None:
        self.model_version, self._predict = info.model_version, predict
        self.reports = ReportIndex(info.fields)
        self._threshold = BudgetThreshold(budget, info.score_quantiles)
        self._views: list[FraudView] = []

    def look(
        self, account: Account, transaction: Transaction, history: Callable[[], Iterable[Event]]
    ) -> None:
        record, known = account.record, account.book.habit.transactions
        if record.payments_seen != known - 1:  # some came while no fraud model was in use
            payments = (event for event in history() if isinstance(event, Transaction))
            record.payments = reduce(add_payment, payments, b"")
        self._views.append(fraud_view(record.payments, transaction, self.reports))
        record.payments, record.payments_seen = add_payment(record.payments, transaction), known

    def verdicts(self) -> list[FraudVerdict]:
        views, self._views = self._views, []
        if not views:
            return []
        lengths = [len(view.events) for view in views]
        scores = in_batches_by_length(views, lengths, stack_fraud_views, self._predict)
        return [
            FraudVerdict(score, self._threshold.flag(score), self.model_version)
            for score in scores[:, 0].tolist()
        ]
