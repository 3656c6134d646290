"""A user's debts and history: the result of folding their events in `Event.order`."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence

from msgspec import Struct, field, json
from msgspec.structs import replace

from duecast.core.arrears import Cure, arrears_of
from duecast.core.calendar import Calendar
from duecast.core.debt import DEFAULT_AFTER_DAYS, MAX_DELAY_DAYS, WRITE_OFF_MEMORY_DAYS, Debt
from duecast.core.dispute import Dispute
from duecast.core.events import (
    MAX_ATTRIBUTES,
    NO_CURRENCY,
    AccountAmended,
    Event,
    RepaymentKind,
    RepaymentSettled,
    TransactionCreated,
)
from duecast.core.evidence import Evidence
from duecast.core.exposure import Exposure
from duecast.core.hindsight import Early, Entry, entries_of
from duecast.core.tokens import SettledHistory, due_on, pack_token
from duecast.core.units import DAY_US, ONE_E4, fractional_day
from duecast.core.usual_draw import UsualDraw

MAX_TIED = 256  # bounds the work of keeping them in order


class CreditProfile(Struct, array_like=True, gc=False):
    """Stored only to save work. Raise `state.format.FOLD_VERSION` with any change to it."""

    currency: str = NO_CURRENCY  # of the first transaction
    local_us: int = 0  # of the last transaction or repayment
    debts: dict[str, Debt] = {}
    by_due_day: list[tuple[int, int, bytes, str]] = []  # due day, creation, token, id
    exposures: dict[str, Exposure] = {}
    history: SettledHistory = field(default_factory=SettledHistory)
    usual_draw: UsualDraw = field(default_factory=UsualDraw)
    tied: list[tuple[int, int, bytes, int]] = []  # debts closed at `local_us`
    evidence: dict[str, Evidence] = {}  # by currency
    attributes: dict[str, str] | None = None  # each one's newest value
    cures: list[Cure] = []
    written_off: list[str] = []
    default_until_day: int = 0
    allocated_us: int = 0  # when money last went on account, or came from the credit balance
    # Few users have these, and None takes no memory.
    credits: dict[str, dict[RepaymentKind, int]] | None = None  # by currency
    waiting: dict[str, list[RepaymentSettled | AccountAmended]] | None = None  # for their debts
    disputed: tuple[str, ...] = ()
    forgiven: dict[str, Debt] | None = None  # written off long ago, and perhaps yet recovered

    def apply(self, entry: Entry, calendar: Calendar) -> list[Debt]:
        """Fold in the next of `entries_of`. Returns the debts that it touched."""
        if type(entry) is TransactionCreated:
            debt = self.open(entry, calendar)
            return self.prepay(debt, calendar) if self.waiting or self.credits else [debt]
        if type(entry) is RepaymentSettled:
            local_us = calendar.local_us(entry.at_us)
            # A write-off is the lender's act: it must not change what the model sees of the user.
            self._advance(local_us - local_us % DAY_US if entry.kind == "write_off" else local_us)
            return self._receive(entry, local_us, entry.at_us)
        if type(entry) is Early:
            self.waiting = self.waiting or {}
            self.waiting.setdefault(entry.event.named[0], []).append(entry.event)
            return []
        assert type(entry) is AccountAmended
        return self._amend(entry, calendar.day_at(entry.at_us), calendar)

    def open(self, transaction: TransactionCreated, calendar: Calendar) -> Debt:
        """The first half of applying a transaction. `prepay` is the second."""
        self._advance(calendar.local_us(transaction.at_us))
        amount_e4, currency = transaction.amount_e4, transaction.currency
        now_local_us, today = self.local_us, self.local_us // DAY_US
        if not self.usual_draw.transactions:
            self._adopt(currency)
        exposure = self.exposures.get(currency) or self._new_exposure(currency)
        evidence, whole_e4 = self.evidence[currency], transaction.loan_amount_e4 or amount_e4
        highest_balance_e4 = exposure.draw(amount_e4, whole_e4, now_local_us)
        limit_e4, due_at_us = transaction.credit_limit_e4, transaction.due_at_us
        due_day = max(calendar.day_at(due_at_us), today) if due_at_us else today
        evidence.draw(amount_e4, limit_e4, now_local_us, due_day)
        if limit_e4 is None and exposure.limit_stands:
            limit_e4 = evidence.limit_e4
        scale = (highest_balance_e4 if limit_e4 is None else limit_e4 or whole_e4) / ONE_E4
        share = whole_e4 / ONE_E4 / scale
        utilization = share if share < 1 else 1.0
        comparable = currency == self.currency
        size, created = amount_e4 / ONE_E4 if comparable else 0, fractional_day(now_local_us)
        token = pack_token(utilization, size, created, due_day, 0, 0)
        usual = self.usual_draw.add(
            now_local_us, utilization, due_day - today, scale if comparable else 0
        )
        if newest := transaction.attributes:
            merged = (self.attributes or {}) | newest
            self.attributes = merged if len(merged) <= MAX_ATTRIBUTES else newest
            transaction = replace(transaction, attributes=None)  # the stored event has them
        debt = Debt(transaction, now_local_us, due_day, scale, usual, token, amount_e4)

        self.debts[transaction.transaction_id] = debt
        insort(self.by_due_day, (due_day, now_local_us, token, transaction.transaction_id))
        return debt

    def prepay(self, debt: Debt, calendar: Calendar) -> list[Debt]:
        """Give a new debt what waited for it, and then the credit balance."""
        drawn, touched = debt.transaction, [debt]
        for early in self.waiting.pop(drawn.transaction_id, ()) if self.waiting else ():
            if isinstance(early, AccountAmended):
                self._amend(early, self.local_us // DAY_US, calendar)
            else:
                touched += self._receive(early, calendar.local_us(early.at_us), drawn.at_us)
        if debt.unpaid_e4 and self.credits and drawn.currency in self.credits:
            for kind, amount_e4 in sorted(self.credits.pop(drawn.currency).items(), reverse=True):
                credit = RepaymentSettled("", "", "", drawn.at_us, amount_e4, kind)
                touched += self._allocate(credit, amount_e4, drawn.currency, self.local_us)
        self.waiting, self.credits = self.waiting or None, self.credits or None
        return touched

    def has_overdue(self, day: int) -> bool:
        return bool(self.by_due_day) and self.by_due_day[0][0] < day

    def with_disputes_excused(self, day: int) -> CreditProfile:
        """A copy to read, in which each disputed part is a debt of its own that is due later."""
        evidence = {currency: each.copy() for currency, each in self.evidence.items()}
        debts, by_due_day = dict(self.debts), list(self.by_due_day)
        for key in self.disputed:
            debt = debts[key]
            assert debt.dispute
            part_e4, days = debt.disputed_e4, debt.dispute.excused_days(debt.due_day, day)
            if not (part_e4 and days):
                continue
            evidence[debt.transaction.currency].postpone(debt, part_e4, days)
            debts[key] = replace(debt, unpaid_e4=debt.unpaid_e4 - part_e4)
            debts[key + "\0"] = part = replace(debt, due_day=debt.due_day + days, unpaid_e4=part_e4)
            token = b""  # the model sees a debt once
            if part_e4 == debt.unpaid_e4:
                by_due_day.remove(_place_of(debt))
                token = due_on(debt.token, part.due_day)
            insort(by_due_day, (part.due_day, debt.created_local_us, token, key + "\0"))
        return replace(self, debts=debts, by_due_day=by_due_day, evidence=evidence, disputed=())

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
                self.forgiven = self.forgiven or {}
                self.forgiven[transaction_id] = debt

    def _adopt(self, currency: str) -> None:
        """What was paid before the first transaction, in no stated currency, is in this one."""
        self.currency = currency
        for kind, amount_e4 in self.credits.pop(NO_CURRENCY, {}).items() if self.credits else ():
            self._keep_credit(kind, amount_e4, currency)

    def _new_exposure(self, currency: str) -> Exposure:
        self.exposures[currency], self.evidence[currency] = Exposure(), Evidence()
        return self.exposures[currency]

    def _receive(self, repayment: RepaymentSettled, local_us: int, now_us: int) -> list[Debt]:
        """What the debt that it names cannot take goes on account as of `now_us`."""
        key, left_e4, currency = repayment.transaction_id, repayment.amount_e4, repayment.currency
        debt = open_debt = self.debts.get(key)
        if debt is None and self.forgiven:
            debt = self.forgiven.get(key)
        touched = []
        if debt and (currency is None or currency == debt.transaction.currency):
            if open_debt:
                left_e4 = self._repay(debt, repayment, left_e4, local_us)
            else:
                left_e4 = debt.reduce(repayment, left_e4, local_us)
            currency, touched = debt.transaction.currency, [debt]
        if left_e4 and not (key and repayment.kind == "write_off"):
            if now_us != repayment.at_us:
                repayment, local_us = replace(repayment, at_us=now_us), self.local_us
            if currency is None:
                currency = self.currency if self.usual_draw.transactions else NO_CURRENCY
            touched += self._allocate(repayment, left_e4, currency, local_us)
        return touched

    def _allocate(
        self, repayment: RepaymentSettled, left_e4: int, currency: str, local_us: int
    ) -> list[Debt]:
        """Earliest due first, and what is disputed last. The rest is kept as credit."""
        self.allocated_us = repayment.at_us
        touched: list[Debt] = []
        for disputed_too in (False, True) if self.disputed else (True,):
            for debt in self._in_turn():
                if not left_e4:
                    return touched
                part_e4 = min(left_e4, debt.unpaid_e4 - (0 if disputed_too else debt.disputed_e4))
                if part_e4 and debt.transaction.currency == currency:
                    self._repay(debt, repayment, part_e4, local_us)
                    left_e4 -= part_e4
                    touched.append(debt)
        if left_e4 and repayment.kind != "write_off":
            self._keep_credit(repayment.kind, left_e4, currency)
        return touched

    def _in_turn(self) -> Iterator[Debt]:
        """By due day, creation and id. Any may be closed meanwhile."""
        places, start = self.by_due_day, 0
        while start < len(places):
            following = places[start][0], places[start][1] + 1
            tied = places[start : bisect_left(places, following, start)]
            yield from [self.debts[key] for key in sorted(place[-1] for place in tied)]
            start = bisect_left(places, following)

    def _keep_credit(self, kind: RepaymentKind, amount_e4: int, currency: str) -> None:
        self.credits = self.credits or {}
        credit = self.credits.setdefault(currency, {})
        credit[kind] = credit.get(kind, 0) + amount_e4

    def _repay(
        self, debt: Debt, repayment: RepaymentSettled, amount_e4: int | None, local_us: int
    ) -> int:
        """Returns what is left over."""
        kind, day, currency = repayment.kind, local_us // DAY_US, debt.transaction.currency
        never_written_off, dispute = not debt.write_off_day, debt.dispute
        if day - debt.due_day > DEFAULT_AFTER_DAYS and debt.unpaid_e4 and kind != "write_off":
            self._note_cure(day)
        unpaid_e4, written_off_e4 = debt.unpaid_e4, debt.written_off_e4
        disputed_e4 = dispute.amount_e4 if dispute else 0
        left_e4 = debt.reduce(repayment, amount_e4, local_us)
        cut_e4, written_off_e4 = unpaid_e4 - debt.unpaid_e4, debt.written_off_e4 - written_off_e4
        exposure = self.exposures[currency]
        if kind == "payment":
            exposure.note_payment(cut_e4)
        exposure.owed_e4 += written_off_e4 - cut_e4
        if repayment.undated and kind == "payment":
            kind = "credit_note"  # which earns nothing
        if dispute and (disputed_e4 := disputed_e4 - dispute.amount_e4):
            days, cut_e4 = dispute.excused_days(debt.due_day, day), cut_e4 - disputed_e4
            self.evidence[currency].reduce(debt, kind, day, cut_e4, written_off_e4)
            self.evidence[currency].reduce(debt, kind, day, disputed_e4, excused_days=days)
        else:
            self.evidence[currency].reduce(debt, kind, day, cut_e4, written_off_e4)
        if debt.write_off_day:
            forgiven_day = debt.write_off_day + WRITE_OFF_MEMORY_DAYS
            self.default_until_day = max(self.default_until_day, forgiven_day)
            if never_written_off:
                self.written_off.append(debt.transaction.transaction_id)
        if not (debt.unpaid_e4 or debt.written_off_e4):
            self._close(debt)
        return left_e4

    def _amend(self, amendment: AccountAmended, day: int, calendar: Calendar) -> list[Debt]:
        if amendment.kind == "limit":
            currency = amendment.currency or NO_CURRENCY
            (self.exposures.get(currency) or self._new_exposure(currency)).limit_stands = True
            self.evidence[currency].limit_e4 = amendment.amount_e4
            return []
        debt = self.debts.get(amendment.transaction_id or "")
        if not debt or debt.write_off_day:
            return []
        if amendment.due_at_us:
            self._extend(debt, day, calendar.day_at(amendment.due_at_us))
        elif amendment.kind == "dispute":
            if not debt.dispute:
                debt.dispute = Dispute()
                self.disputed += (debt.transaction.transaction_id,)
            amount_e4 = min(amendment.amount_e4 or debt.unpaid_e4, debt.unpaid_e4)
            debt.dispute.begin(amount_e4, debt.due_day, day)
        elif debt.dispute:
            debt.dispute.end(day)
        return [debt]

    def _extend(self, debt: Debt, day: int, due_day: int) -> None:
        """As if it were credited and billed again, so that no lateness is wiped."""
        if due_day <= debt.due_day:
            return
        if day - debt.due_day > DEFAULT_AFTER_DAYS:
            self._note_cure(day)
        if debt.days_late(day) > 0:
            debt.note_lateness(day)
        evidence = self.evidence[debt.transaction.currency]
        evidence.reduce(debt, "credit_note", day, debt.unpaid_e4 - debt.disputed_e4)
        if debt.dispute:
            days = debt.dispute.excused_days(debt.due_day, day)
            evidence.reduce(debt, "credit_note", day, debt.disputed_e4, excused_days=days)
            debt.dispute.earlier_days = 0
        evidence.owe(debt.unpaid_e4, debt.created_local_us // DAY_US, due_day)
        del self.by_due_day[bisect_left(self.by_due_day, _place_of(debt))]
        debt.due_day, debt.token = due_day, due_on(debt.token, due_day)
        insort(self.by_due_day, _place_of(debt))

    def _note_cure(self, day: int) -> None:
        """Whether it was a default depends on the model's usual debts, so the amounts are kept."""
        if not self.cures or self.cures[-1][0] < day:
            evidence = (self.with_disputes_excused(day) if self.disputed else self).evidence
            arrears = arrears_of(evidence, day, self.cures)
            self.cures = [*arrears.cures, (day, arrears.over_90)]

    def _close(self, debt: Debt) -> None:
        transaction_id = debt.transaction.transaction_id
        del self.debts[transaction_id]
        del self.by_due_day[bisect_left(self.by_due_day, _place_of(debt))]
        if debt.dispute:
            self.disputed = tuple(key for key in self.disputed if key != transaction_id)
        if debt.write_off_day:
            self.written_off.remove(transaction_id)
            self._remember(debt, self.local_us, MAX_DELAY_DAYS)
        elif debt.paid_at_us:  # one that was credited, or paid on no known day, says nothing
            self._remember(debt, debt.paid_local_us, min(debt.worst_days or 0, MAX_DELAY_DAYS))

    def _remember(self, debt: Debt, settled_local_us: int, delay: int) -> None:
        """Debts closed together enter the history in order of content, so ids sway no score."""
        tied, entry = self.tied, (settled_local_us, debt.created_local_us, debt.token, delay)
        if len(tied) >= MAX_TIED:
            tied.clear()
        place = bisect_left(tied, entry)
        self.history.add(debt.token, fractional_day(settled_local_us), delay, place, len(tied))
        tied.insert(place, entry)


def _place_of(debt: Debt) -> tuple[int, int, bytes, str]:
    return debt.due_day, debt.created_local_us, debt.token, debt.transaction.transaction_id


# JSON, because sums of money can pass MessagePack's 64 bits.
pack_profile = json.Encoder().encode
unpack_profile = json.Decoder(CreditProfile).decode


def profile_of(events: Sequence[Event], calendar: Calendar) -> CreditProfile:
    """From all of one user's events, in order and with no repeats."""
    profile = CreditProfile()
    for entry in entries_of(events):
        profile.apply(entry, calendar)
    return profile
