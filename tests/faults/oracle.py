"""What an account must be, worked out from the set of its events with none of core's logic."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import log1p
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from duecast.core.arrears import UsualDebts
from duecast.core.events import TransactionCreated
from duecast.core.tokens import Context, DelayOutput, Token
from duecast.models.score.scorecard import prior_scorecard
from duecast.schemas.records import Transaction, record_of

YEAR, EPOCH = timedelta(days=365), date(1970, 1, 1)
USUAL_DEBT = 500


class HistoryPredictor:
    """Any slip in the dates, delays or utilizations of settled debts moves its answer."""

    model_version = "history"
    scorecard = replace(prior_scorecard(), usual=UsualDebts({}, USUAL_DEBT, 30))

    def predict(self, batches):
        return [self._predict(batch) for batch in batches]

    def _predict(self, batch):
        log_delay = np.log1p(batch.tokens[:, :, Token.DELAY].clip(0)).sum(axis=1)
        log_delay /= batch.context[:, Context.SETTLED_COUNT].clip(1)
        settled = batch.tokens[:, :, Token.SETTLED]
        weights = (settled > 0) * (1 + settled // 1 % 3)
        used = (batch.tokens[:, :, Token.UTILIZATION] * weights).sum(axis=1)
        delays = np.empty((*batch.candidates.shape[:2], len(DelayOutput)), np.float32)
        delays[:] = (log_delay / 6)[:, None, None]
        mean_days = 9 * batch.candidates[:, :, 0] ** 2 + (4 * log_delay + used)[:, None]
        delays[:, :, DelayOutput.MEAN_DAYS] = mean_days
        return delays


def first_of_each_id(arrivals):
    """The events that count, and those that must be refused for reusing an id."""
    accepted, refused = {}, []
    for event in arrivals:
        drawn = isinstance(event, TransactionCreated)
        key = (event.user_id, drawn, event.transaction_id if drawn else event.repayment_id)
        if accepted.setdefault(key, event) != event:
            refused.append(event)
    return list(accepted.values()), refused


@dataclass
class Loan:
    transaction: Transaction
    due: date
    full_use: Decimal
    unpaid: Decimal
    written_off: Decimal = Decimal(0)
    written_off_on: date | None = None
    paid_at: datetime | None = None
    bounced: Decimal = Decimal(0)
    ended: bool = False
    changes: list = field(default_factory=list)  # day, amount, and whether it was lost

    def use(self, amount):
        return min(float(amount / self.full_use), 1)

    def is_crumb(self, amount):
        return amount <= Decimal("0.01") or amount <= min(self.transaction.amount / 1000, 1)


class Expected:
    def __init__(self, events, zone, today):
        self.zone, self.today, events = zone, today, list(map(record_of, events))
        self.loans, self.history = {}, []  # history: each ended loan's day, use and delay
        self._peaks, self._before_instant, self._now = {}, {}, None
        drawn = [
            (e.created_at, 0, e.transaction_id, e) for e in events if isinstance(e, Transaction)
        ]
        repaid = [
            (e.settled_at, 1, e.repayment_id, e) for e in events if not isinstance(e, Transaction)
        ]
        self._reversed = {event.reverses for *_, event in repaid}
        self._write_offs, early = [], []
        for at, is_repayment, _, event in sorted(drawn + repaid):
            is_write_off = is_repayment and event.kind == "write_off"
            local = at.astimezone(zone)
            self._pass_time(local.replace(hour=0, minute=0) if is_write_off else local)
            if not is_repayment:
                self._lend(event)
                for repayment in early:
                    if repayment.transaction_id == event.transaction_id:
                        self._repay(repayment)
            elif event.transaction_id in self.loans:
                self._repay(event)
            else:
                early.append(event)

    def assessment(self):
        """The fields of the user's last update, under `HistoryPredictor`."""
        loans = list(self.loans.values())
        late = [(loan, max((self.today - loan.due).days, 0)) for loan in loans if loan.unpaid]
        days_past_due = max((days for _, days in late), default=0)
        lost = [loan for loan in loans if self._remembered(loan)]
        actual = sum(loan.use(loan.unpaid) * min(days, 180) / 180 for loan, days in late)
        actual = min(actual + sum(loan.use(loan.written_off) for loan in lost), 1)

        log_delay, potential = 0, 2 - 512.5**0.1
        if self.history:
            log_delay = fmean(log1p(delay) for *_, delay in self.history)
            used = sum(use * (1 + (day - EPOCH).days % 3) for day, use, _ in self.history)
            potential = (3 + 4 * log_delay + used) / 180

        in_default = days_past_due > 90 or bool(lost)
        score = 1000 * ((2 - min(potential + actual, 1)) ** 10 - 1) / 1023
        owed = {}
        for loan in loans:
            owed[loan.transaction.currency] = owed.get(loan.transaction.currency, 0) + loan.unpaid
        currency = next(iter(owed), "XXX")
        return {
            "currency": currency,
            "open_amount": owed.pop(currency, 0),
            "other_open_amounts": {name: amount for name, amount in owed.items() if amount},
            "days_past_due": days_past_due,
            "status": "default"
            if self._in_default()
            else "overdue"
            if days_past_due
            else "current",
            "thin_file": not self.history,
            "actual_risk": actual,
            "potential_risk": potential,
            "p_late_30": log_delay / 6,
            "trust_scf_score": min(score, 300) if in_default else score,
        }

    @property
    def has_recent_write_off(self):
        return any(map(self._remembered, self.loans.values()))

    def outcome(self, transaction_id):
        """Its status, delay and time of settlement, or None while it is too early to say."""
        loan = self.loans[transaction_id]
        days = (self.today - loan.due).days
        if loan.unpaid and days > 90:
            return "unpaid", 180 if days >= 180 else 91, None
        if loan.unpaid:
            reopened = loan.bounced and loan.is_crumb(loan.unpaid - loan.bounced)
            return ("retracted", None, None) if reopened else None
        if loan.written_off_on:
            return "written_off", 180, None
        if loan.paid_at:
            return "settled", self._delay(loan), loan.paid_at
        return "cancelled", None, None

    def _in_default(self):
        """By what stands now, or what was over 90 days late as a recent day of clearing began."""
        cures = {
            day
            for loan in self.loans.values()
            for day, _, is_lost in loan.changes
            if not is_lost and (day - loan.due).days > 90 >= (self.today - day).days
        }
        amounts = [sum(self._arrears(self.today, date.max))]
        amounts += [self._arrears(day, day)[0] for day in cures]
        return max(amounts) > USUAL_DEBT / 100

    def _arrears(self, day, before):
        """Over 90 days late, and written off within a year."""
        lots, late, lost = {}, 0, 0
        for loan in self.loans.values():
            key = self._day(loan.transaction.created_at), loan.due, loan.transaction.currency
            lots.setdefault(key, []).append(loan)
        for (_, due, _), loans in lots.items():
            amount = sum(loan.transaction.amount for loan in loans)
            changes = sorted(each for loan in loans for each in loan.changes if each[0] < before)
            unpaid, written_off, last = amount - sum(each[1] for each in changes), 0, date.min
            for on, part, is_lost in changes:
                if is_lost:
                    written_off, last = part + written_off * (on < last + YEAR), on
            written_off *= day < last + YEAR
            if unpaid + written_off > amount / 100:
                late, lost = late + unpaid * ((day - due).days > 90), lost + written_off
        return late, lost

    def _lend(self, transaction):
        currency, amount, limit = transaction.currency, transaction.amount, transaction.credit_limit
        owed = sum(
            loan.unpaid + loan.written_off
            for loan in self.loans.values()
            if loan.transaction.currency == currency and not loan.ended
        )
        peak = self._peaks.get(currency, 0)
        self._peaks[currency] = max(peak, owed + amount)
        owed, peak = self._before_instant.setdefault(
            (currency, transaction.created_at), (owed, peak)
        )
        full_use = max(peak, owed + amount) if limit is None else limit or amount
        due = self._day(max(transaction.created_at, transaction.due_at or transaction.created_at))
        self.loans[transaction.transaction_id] = Loan(transaction, due, full_use, amount)

    def _repay(self, repayment):
        loan = self.loans[repayment.transaction_id]
        if loan.ended or repayment.kind == "reversal":
            return
        amount = repayment.amount or loan.transaction.amount
        if repayment.repayment_id in self._reversed:
            loan.bounced += amount
            return
        unpaid, covered = loan.unpaid, min(amount, loan.unpaid)
        loan.unpaid -= covered
        if repayment.kind != "write_off":
            loan.written_off = max(loan.written_off - (amount - covered), 0)
            if covered and repayment.kind == "payment":
                loan.paid_at = repayment.settled_at
            if loan.is_crumb(loan.unpaid):
                loan.unpaid = Decimal(0)
        elif covered:
            if not loan.written_off_on:
                self._write_offs.append(loan)
            loan.written_off += covered
            loan.written_off_on = self._day(repayment.settled_at)
        if covered:
            is_lost = repayment.kind == "write_off"
            loan.changes.append((self._day(repayment.settled_at), unpaid - loan.unpaid, is_lost))
        if not (loan.unpaid or loan.written_off):
            self._end(loan)

    def _pass_time(self, now):
        if self._now is None or now > self._now:
            self._now = now
            for loan in self._write_offs:
                if not (loan.ended or loan.unpaid) and now.date() >= loan.written_off_on + YEAR:
                    self._end(loan)

    def _end(self, loan):
        loan.ended = True
        if loan.written_off_on or loan.paid_at:
            delay = 180 if loan.written_off_on else self._delay(loan)
            day = self._day(self._now if loan.written_off_on else loan.paid_at)
            self.history.append((day, loan.use(loan.transaction.amount), delay))

    def _remembered(self, loan):
        return bool(loan.written_off_on) and self.today < loan.written_off_on + YEAR

    def _delay(self, loan):
        return min(max((self._day(loan.paid_at) - loan.due).days, 0), 180)

    def _day(self, at):
        return at.astimezone(self.zone).date()
