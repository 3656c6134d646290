"""A user's debts and history: the result of folding their events in `Event.order`."""

from bisect import bisect_left, insort
from collections.abc import Container, Iterable

from msgspec import Struct, field, json, structs

from duecast.core.arrears import Cure, arrears_of
from duecast.core.calendar import Calendar
from duecast.core.debt import DEFAULT_AFTER_DAYS, MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS, Debt
from duecast.core.events import (
    MAX_ATTRIBUTES,
    NO_CURRENCY,
    Event,
    RepaymentSettled,
    TransactionCreated,
)
from duecast.core.evidence import Evidence
from duecast.core.tokens import SettledHistory, pack_token
from duecast.core.units import DAY_US, ONE_E4, fractional_day
from duecast.core.usual_draw import UsualDraw

PREPAYMENT_DAYS = 366
MAX_TIED = 256  # bounds the work of keeping them in order


class Exposure(Struct, array_like=True, gc=False):
    """What is owed in one currency, written-off amounts included."""

    owed_e4: int = 0
    peak_e4: int = 0
    # As they stood before the last draw's moment: transactions of one moment do not see each other.
    drawn_local_us: int = 0
    owed_before_e4: int = 0
    peak_before_e4: int = 0

    def draw(self, amount_e4: int, local_us: int) -> int:
        """Returns the highest balance so far, this amount included."""
        if local_us != self.drawn_local_us:
            self.drawn_local_us = local_us
            self.owed_before_e4, self.peak_before_e4 = self.owed_e4, self.peak_e4
        self.owed_e4 += amount_e4
        if self.owed_e4 > self.peak_e4:
            self.peak_e4 = self.owed_e4
        return max(self.peak_before_e4, self.owed_before_e4 + amount_e4)


class CreditProfile(Struct, array_like=True, gc=False):
    """Stored only to save work. Raise `state.format.FOLD_VERSION` with any change to it."""

    currency: str = NO_CURRENCY  # of the first transaction
    local_us: int = 0  # of the last event
    debts: dict[str, Debt] = {}
    by_due_day: list[tuple[int, int, bytes, str]] = []  # due day, creation, token, id
    written_off: list[str] = []
    default_until_day: int = 0
    exposures: dict[str, Exposure] = {}
    unmatched: dict[str, list[RepaymentSettled]] = {}  # naming no open debt, oldest first
    history: SettledHistory = field(default_factory=SettledHistory)
    usual_draw: UsualDraw = field(default_factory=UsualDraw)
    tied: list[tuple[int, int, bytes, int]] = []  # debts closed at `local_us`
    attributes: dict[str, str] | None = None  # each one's newest value
    evidence: dict[str, Evidence] = {}  # by currency
    cures: list[Cure] = []

    def apply(
        self, event: Event, calendar: Calendar, reversed_ids: Container[str] = ()
    ) -> Debt | None:
        """Fold in the next event. Returns the debt that it touched."""
        local_us = calendar.local_us(event.at_us)
        if isinstance(event, TransactionCreated):
            self._advance(local_us)
            debt = self._open(event, calendar)
            if self.unmatched:
                prepayments = self.unmatched.pop(event.transaction_id, ())
                self.prepay(debt, prepayments, calendar, reversed_ids)
            return debt
        # A write-off is the lender's act: it must not change what the model sees of the user.
        self._advance(local_us - local_us % DAY_US if event.kind == "write_off" else local_us)
        named = self.debts.get(event.transaction_id)
        if event.kind == "reversal":
            return named
        if named is None:
            self._set_aside(event)
        else:
            named.count(event, reversed_ids)
            self._repay(named, event, local_us, reversed_ids)
        return named

    def prepay(
        self,
        debt: Debt,
        repayments: Iterable[RepaymentSettled],
        calendar: Calendar,
        reversed_ids: Container[str],
    ) -> None:
        for repayment in repayments:
            debt.count(repayment, reversed_ids)
            if debt.unpaid_e4 or debt.written_off_e4:
                self._repay(debt, repayment, calendar.local_us(repayment.at_us), reversed_ids)

    def _advance(self, local_us: int) -> None:
        if local_us <= self.local_us:
            return
        self.local_us = local_us
        self.tied.clear()
        if not self.default_until_day:
            return
        for currency, evidence in self.evidence.items():
            self.evidence[currency] = evidence.forgiven_by(local_us // DAY_US)
        for transaction_id in tuple(self.written_off):
            debt = self.debts[transaction_id]
            forgiven = local_us // DAY_US >= debt.write_off_day + WRITE_OFF_MEMORY_DAYS
            if forgiven and not debt.unpaid_e4:
                self.exposures[debt.transaction.currency].owed_e4 -= debt.written_off_e4
                self._close(debt)

    def _open(self, transaction: TransactionCreated, calendar: Calendar) -> Debt:
        amount_e4, now_local_us, today = (
            transaction.amount_e4,
            self.local_us,
            self.local_us // DAY_US,
        )
        if not self.usual_draw.transactions:
            self.currency = transaction.currency
        exposure = self.exposures.get(transaction.currency)
        if exposure is None:
            exposure = self.exposures[transaction.currency] = Exposure()
            self.evidence[transaction.currency] = Evidence()
        highest_balance_e4 = exposure.draw(amount_e4, now_local_us)
        limit_e4, due_at_us = transaction.credit_limit_e4, transaction.due_at_us
        scale = (highest_balance_e4 if limit_e4 is None else limit_e4 or amount_e4) / ONE_E4
        size = amount_e4 / ONE_E4
        utilization = size / scale if size < scale else 1.0
        due_day = max(calendar.day_at(due_at_us), today) if due_at_us else today
        self.evidence[transaction.currency].draw(amount_e4, limit_e4, now_local_us, due_day)
        comparable = transaction.currency == self.currency
        created = fractional_day(now_local_us)
        token = pack_token(utilization, size if comparable else 0, created, due_day, 0, 0)
        usual = self.usual_draw.add(
            now_local_us, utilization, due_day - today, scale if comparable else 0
        )
        if newest := transaction.attributes:
            merged = (self.attributes or {}) | newest
            self.attributes = merged if len(merged) <= MAX_ATTRIBUTES else newest
            transaction = structs.replace(transaction, attributes=None)  # the stored event has them
        debt = Debt(transaction, now_local_us, due_day, scale, usual, token, amount_e4)

        self.debts[transaction.transaction_id] = debt
        insort(self.by_due_day, (due_day, now_local_us, token, transaction.transaction_id))
        return debt

    def _repay(
        self, debt: Debt, repayment: RepaymentSettled, local_us: int, reversed_ids: Container[str]
    ) -> None:
        if repayment.repayment_id in reversed_ids:
            debt.note_reversed(repayment)
            return
        never_written_off, day = not debt.write_off_day, local_us // DAY_US
        if (
            day - debt.due_day > DEFAULT_AFTER_DAYS
            and debt.unpaid_e4
            and repayment.kind != "write_off"
        ):
            self._note_cure(day)
        currency, unpaid_e4, written_off_e4 = (
            debt.transaction.currency,
            debt.unpaid_e4,
            debt.written_off_e4,
        )
        self.exposures[currency].owed_e4 -= debt.reduce(repayment, local_us)
        self.evidence[currency].reduce(
            debt,
            repayment.kind,
            day,
            unpaid_e4 - debt.unpaid_e4,
            debt.written_off_e4 - written_off_e4,
        )
        if debt.write_off_day:
            forgiven_day = debt.write_off_day + WRITE_OFF_MEMORY_DAYS
            self.default_until_day = max(self.default_until_day, forgiven_day)
            if never_written_off:
                self.written_off.append(repayment.transaction_id)
        if not (debt.unpaid_e4 or debt.written_off_e4):
            self._close(debt)

    def _note_cure(self, day: int) -> None:
        """Whether it was a default depends on the model's usual debts, so the amounts are kept."""
        if not self.cures or self.cures[-1][0] < day:
            arrears = arrears_of(self.evidence, day, self.cures)
            self.cures = [*arrears.cures, (day, arrears.over_90)]

    def _close(self, debt: Debt) -> None:
        transaction_id = debt.transaction.transaction_id
        del self.debts[transaction_id]
        entry = (debt.due_day, debt.created_local_us, debt.token, transaction_id)
        del self.by_due_day[bisect_left(self.by_due_day, entry)]
        if debt.write_off_day:
            self.written_off.remove(transaction_id)
            self._remember(debt, self.local_us, MAX_DELAY_DAYS)
        elif debt.paid_at_us:  # one cancelled by a credit note says nothing of the payer
            self._remember(debt, debt.paid_local_us, min(debt.paid_days_late, MAX_DELAY_DAYS))

    def _remember(self, debt: Debt, settled_local_us: int, delay: int) -> None:
        """Debts closed together enter the history in order of content, so ids sway no score."""
        tied, entry = self.tied, (settled_local_us, debt.created_local_us, debt.token, delay)
        if len(tied) >= MAX_TIED:
            tied.clear()
        place = bisect_left(tied, entry)
        self.history.add(debt.token, fractional_day(settled_local_us), delay, place, len(tied))
        tied.insert(place, entry)

    def _set_aside(self, repayment: RepaymentSettled) -> None:
        """Keep a repayment dated before its transaction until that is created."""
        while self.unmatched:
            oldest_id, oldest = next(iter(self.unmatched.items()))
            if (repayment.at_us - oldest[0].at_us) // DAY_US <= PREPAYMENT_DAYS:
                break
            del self.unmatched[oldest_id]
        self.unmatched.setdefault(repayment.transaction_id, []).append(repayment)


# JSON, because sums of money can pass MessagePack's 64 bits.
pack_profile = json.Encoder().encode
unpack_profile = json.Decoder(CreditProfile).decode


def profile_of(
    events: Iterable[Event], calendar: Calendar, reversed_ids: Container[str] = ()
) -> CreditProfile:
    """From one user's events, in order and with no repeats."""
    profile = CreditProfile()
    for event in events:
        profile.apply(event, calendar, reversed_ids)
    return profile
