"""A user's debts and history: the result of folding their events in `Event.order`."""

from bisect import bisect_left, insort
from collections.abc import Container, Iterable
from decimal import Decimal

from msgspec import Struct, field, structs

from duecast.core.calendar import Calendar
from duecast.core.debt import MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS, ZERO, Debt
from duecast.core.events import MAX_ATTRIBUTES, NO_CURRENCY, Event, Repayment, Transaction
from duecast.core.habit import Habit
from duecast.core.tokens import History, pack_token

PREPAYMENT_DAYS = 366
MAX_TIED = 256  # bounds the work of keeping them in order


class Exposure(Struct, array_like=True, gc=False):
    """What is owed in one currency, written-off amounts included."""

    owed: Decimal = ZERO
    peak: Decimal = ZERO
    # As they stood before the moment `drawn`: transactions of one moment do not see each other.
    drawn: float = 0.0
    owed_before: Decimal = ZERO
    peak_before: Decimal = ZERO

    def draw(self, amount: Decimal, moment: float) -> Decimal:
        """Returns the highest balance so far, this amount included."""
        if moment != self.drawn:
            self.drawn, self.owed_before, self.peak_before = moment, self.owed, self.peak
        self.owed += amount
        if self.owed > self.peak:
            self.peak = self.owed
        return max(self.peak_before, self.owed_before + amount)


class Book(Struct, array_like=True, gc=False):
    currency: str = NO_CURRENCY  # of the first transaction
    moment: float = 0.0  # of the last event
    debts: dict[str, Debt] = {}
    by_due_day: list[tuple[int, float, bytes, str]] = []  # due day, created, token, id
    written_off: list[str] = []
    default_until: int = 0
    exposures: dict[str, Exposure] = {}
    unmatched: dict[str, list[Repayment]] = {}  # naming no open debt, oldest first
    history: History = field(default_factory=History)
    habit: Habit = field(default_factory=Habit)
    tied: list[tuple[float, float, bytes, int]] = []  # debts closed at `moment`
    attributes: dict[str, str] | None = None  # each one's newest value, until a first settlement

    def apply(self, event: Event, calendar: Calendar, voided: Container[str]) -> Debt | None:
        """Fold in the next event; `voided` names reversed repayments. Returns the debt touched."""
        if isinstance(event, Transaction):
            self._advance(calendar.moment(event.created_at))
            debt = self._open(event, calendar)
            if self.unmatched:
                self.prepay(debt, self.unmatched.pop(event.transaction_id, ()), calendar, voided)
            return debt
        moment = calendar.moment(event.settled_at)
        # A write-off is the lender's act: it must not change what the model sees of the user.
        self._advance(float(int(moment)) if event.kind == "write_off" else moment)
        named = self.debts.get(event.transaction_id)
        if event.kind == "reversal":
            return named
        if named is None:
            self._set_aside(event)
        else:
            named.count(event, voided)
            self._repay(named, event, moment, voided)
        return named

    def prepay(
        self,
        debt: Debt,
        repayments: Iterable[Repayment],
        calendar: Calendar,
        voided: Container[str],
    ) -> None:
        for repayment in repayments:
            debt.count(repayment, voided)
            if debt.unpaid or debt.written_off:
                self._repay(debt, repayment, calendar.moment(repayment.at), voided)

    def _advance(self, moment: float) -> None:
        if moment <= self.moment:
            return
        self.moment = moment
        self.tied.clear()
        for transaction_id in tuple(self.written_off):
            debt = self.debts[transaction_id]
            if not debt.unpaid and moment >= debt.write_off_day + WRITE_OFF_MEMORY_DAYS:
                self.exposures[debt.transaction.currency].owed -= debt.written_off
                self._close(debt)

    def _open(self, transaction: Transaction, calendar: Calendar) -> Debt:
        amount, now, today = transaction.amount, self.moment, int(self.moment)
        if not self.habit.transactions:
            self.currency = transaction.currency
        exposure = self.exposures.get(transaction.currency)
        if exposure is None:
            exposure = self.exposures[transaction.currency] = Exposure()
        highest_balance = exposure.draw(amount, now)
        limit = transaction.credit_limit
        scale = float(highest_balance if limit is None else limit or amount)
        size = float(amount)
        utilization = size / scale if size < scale else 1.0
        due_day = max(calendar.day(transaction.due_at), today) if transaction.due_at else today
        comparable = transaction.currency == self.currency
        token = pack_token(utilization, size if comparable else 0, now, due_day, 0, 0)
        usual = self.habit.add(now, utilization, due_day - today, scale if comparable else 0)
        if newest := transaction.attributes:
            if not self.history.count:
                merged = (self.attributes or {}) | newest
                self.attributes = merged if len(merged) <= MAX_ATTRIBUTES else newest
            transaction = structs.replace(transaction, attributes=None)  # the log has them
        debt = Debt(transaction, now, due_day, scale, usual, token, amount)

        self.debts[transaction.transaction_id] = debt
        insort(self.by_due_day, (due_day, now, token, transaction.transaction_id))
        return debt

    def _repay(
        self, debt: Debt, repayment: Repayment, moment: float, voided: Container[str]
    ) -> None:
        if repayment.repayment_id in voided:
            debt.note_reversed(repayment)
            return
        never_written_off = not debt.write_off_day
        self.exposures[debt.transaction.currency].owed -= debt.reduce(repayment, moment)
        if debt.write_off_day:
            self.default_until = max(self.default_until, debt.write_off_day + WRITE_OFF_MEMORY_DAYS)
            if never_written_off:
                self.written_off.append(repayment.transaction_id)
        if not (debt.unpaid or debt.written_off):
            self._close(debt)

    def _close(self, debt: Debt) -> None:
        transaction_id = debt.transaction.transaction_id
        del self.debts[transaction_id]
        entry = (debt.due_day, debt.created, debt.token, transaction_id)
        del self.by_due_day[bisect_left(self.by_due_day, entry)]
        if debt.write_off_day:
            self.written_off.remove(transaction_id)
            self._remember(debt, self.moment, MAX_DELAY_DAYS)
        elif debt.paid_at is not None:  # one cancelled by a credit note says nothing of the payer
            delay = min(int(debt.paid) - debt.due_day, MAX_DELAY_DAYS)
            self._remember(debt, debt.paid, delay)

    def _remember(self, debt: Debt, settled: float, delay: int) -> None:
        """Debts closed together enter the history in order of content, so ids sway no score."""
        self.attributes = None
        tied, entry = self.tied, (settled, debt.created, debt.token, delay)
        if len(tied) >= MAX_TIED:
            tied.clear()
        place = bisect_left(tied, entry)
        self.history.add(debt.token, settled, delay, place, len(tied))
        tied.insert(place, entry)

    def _set_aside(self, repayment: Repayment) -> None:
        """Keep a repayment dated before its transaction until that is created."""
        while self.unmatched:
            oldest_id, oldest = next(iter(self.unmatched.items()))
            if (repayment.at - oldest[0].at).days <= PREPAYMENT_DAYS:
                break
            del self.unmatched[oldest_id]
        self.unmatched.setdefault(repayment.transaction_id, []).append(repayment)
