"""Each new transaction's fraud score, and whether it is among those to warn of."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from duecast.core.account import Account
from duecast.core.events import Event, TransactionCreated
from duecast.core.forecasts import FraudVerdict
from duecast.engine.estimates import in_batches_by_length
from duecast.engine.ports import Predictor
from duecast.models.fraud.budget import BudgetThreshold
from duecast.models.fraud.info import FraudInfo
from duecast.models.fraud.inputs import FraudRow, fraud_row, stack_fraud_rows
from duecast.models.fraud.reports import ReportIndex
from duecast.models.fraud.window import add_payment


class FraudScorer:
    def __init__(self, info: FraudInfo, predictor: Predictor, budget: float) -> None:
        self.model_version, self._predictor = info.model_version, predictor
        self.reports = ReportIndex(info.fields)
        self._threshold = BudgetThreshold(budget, info.score_quantiles)

    def row_for(
        self,
        account: Account,
        transaction: TransactionCreated,
        history: Callable[[], Iterable[Event]],
    ) -> FraudRow:
        """Call it once, for a transaction just added. `history` gives all of the user's events."""
        record, count = account.record, account.profile.usual_draw.transactions
        if record.fraud_window_count != count - 1:  # some came while no fraud model was in use
            payments = (event for event in history() if isinstance(event, TransactionCreated))
            record.fraud_window = reduce(add_payment, payments, b"")
        row = fraud_row(record.fraud_window, transaction, self.reports)
        record.fraud_window = add_payment(record.fraud_window, transaction)
        record.fraud_window_count = count
        return row

    def verdicts(self, rows: Sequence[FraudRow]) -> list[FraudVerdict]:
        lengths = [len(row.events) for row in rows]
        scores = in_batches_by_length(rows, lengths, stack_fraud_rows, self._predictor.predict)
        return [
            FraudVerdict(score, self._threshold.flag(score), self.model_version)
            for score in scores[:, 0].tolist()
        ]
