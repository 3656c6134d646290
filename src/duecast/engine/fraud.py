"""Each new transaction's fraud score, and whether it is among those to warn of."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from msgspec.structs import replace

from duecast.core.account import Account
from duecast.core.events import Event, FraudReported, TransactionCreated
from duecast.core.forecasts import FraudVerdict
from duecast.core.units import DAY_US
from duecast.engine.estimates import in_batches_by_length
from duecast.engine.ports import Predictor
from duecast.models.fraud.budget import BudgetThreshold
from duecast.models.fraud.info import FraudInfo
from duecast.models.fraud.inputs import FraudRow, fraud_row, stack_fraud_rows
from duecast.models.fraud.reports import ReportIndex
from duecast.models.fraud.window import add_payment

PAYMENTS_PER_EXPIRY = 1000
LATE_PAYMENT_US = 30 * DAY_US  # reports are kept this much longer than a payment can see them


class FraudScorer:
    def __init__(
        self,
        info: FraudInfo,
        predictor: Predictor,
        budget: float,
        all_reports: Callable[[], Iterable[FraudReported]] = tuple,
    ) -> None:
        self.model_version, self._predictor = info.model_version, predictor
        self._currency, self._all_reports = info.currency, all_reports
        self._threshold = BudgetThreshold(budget, info.score_quantiles)
        self._payments_per_expiry, self._times_us = PAYMENTS_PER_EXPIRY, list[int]()
        self._read_reports(info.fields)

    def learn(self, report: FraudReported) -> None:
        is_comparable = report.currency is None or self._currency in (None, report.currency)
        self.reports.add(report if is_comparable else replace(report, amount_e4=None))

    def row_for(
        self,
        account: Account,
        transaction: TransactionCreated,
        history: Callable[[], Iterable[Event]],
    ) -> FraudRow | None:
        """Call it once, for a transaction just added. `history` gives all of the user's events.

        The model compares amounts, so it knows nothing of a payment in another currency.
        """
        record, count = account.record, account.profile.usual_draw.transactions
        currency = self._currency or account.profile.currency
        # Some may have come while no fraud model was in use, or one for another currency.
        if (record.fraud_window_count, record.fraud_window_currency) != (count - 1, currency):
            payments = (
                e for e in history() if type(e) is TransactionCreated and e.currency == currency
            )
            record.fraud_window = reduce(add_payment, payments, b"") if count > 1 else b""
        record.fraud_window_count, record.fraud_window_currency = count, currency
        if transaction.currency != currency:
            return None
        self._keep_reports_for(transaction.at_us)
        row = fraud_row(record.fraud_window, transaction, self.reports)
        record.fraud_window = add_payment(record.fraud_window, transaction)
        return row

    def verdicts(self, rows: Mapping[int, FraudRow]) -> dict[int, FraudVerdict]:
        lengths = [len(row.events) for row in rows.values()]
        predict = self._predictor.predict
        scores = in_batches_by_length(list(rows.values()), lengths, stack_fraud_rows, predict)
        return {
            index: FraudVerdict(score, self._threshold.flag(score), self.model_version)
            for index, score in zip(rows, scores[:, 0].tolist(), strict=True)
        }

    def _keep_reports_for(self, at_us: int) -> None:
        if self.reports.has_dropped_any_for(at_us):  # a backfill; so that it is seldom, wait longer
            self._payments_per_expiry *= 2
            self._read_reports(self.reports.fields)
        self._times_us.append(at_us)
        if len(self._times_us) >= self._payments_per_expiry:
            self.reports.expire(min(self._times_us) - LATE_PAYMENT_US)
            self._times_us = []

    def _read_reports(self, fields: tuple[str, ...]) -> None:
        self.reports = ReportIndex(fields)
        for report in self._all_reports():
            self.learn(report)
