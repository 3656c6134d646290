"""What an account must be, worked out from the set of its events with none of core's logic."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import log1p
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from duecast.core.arrears import UsualDebts
from duecast.core.tokens import Context, DelayOutput, Token
from duecast.models.score.scorecard import prior_scorecard
from duecast.schemas.records import Amendment, Repayment, Transaction, record_of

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


def first_of_each_version(arrivals):
    """The events that count, and those that must be refused for reusing an id and revision."""
    accepted, refused = {}, []
    for event in arrivals:
        if accepted.setdefault((event.user_id, event.identity, event.revision), event) != event:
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
    worst: int = 0  # days late at any payment or extension
    ended: bool = False
    losses: list = field(default_factory=list)  # each write-off's day and amount
    disputed: Decimal = Decimal(0)
    dispute_days: list = field(default_factory=list)

    def use(self, amount):
        return min(float(amount / self.full_use), 1)

    def is_crumb(self, amount):
        return amount <= Decimal("0.01") or amount <= min(self.transaction.amount / 1000, 1)

    def parts(self, day):
        """Each unpaid part's amount and days late."""
        days, excused = (day - self.due).days, sum(self.due < d <= day for d in self.dispute_days)
        parts = (self.unpaid - self.disputed, days), (self.disputed, days - excused)
        return [part for part in (parts if excused else [(self.unpaid, days)]) if part[0]]

    def days_late(self, day):
        return max(days for _, days in self.parts(day))


class Expected:
    def __init__(self, events, zone, today):
        self.zone, self.today = zone, today
        self.loans, self.history = {}, []  # history: each ended loan's day, use and delay
        self.credit, self.money = Counter(), Counter()  # by currency and kind
        self._peaks, self._before_instant, self._now = {}, {}, None
        self._write_offs, self._cures, self._lot_sizes = [], {}, Counter()
        self._limits, self._amended_limits = {}, set()

        newest = {e.identity: record_of(e) for e in sorted(events, key=lambda e: e.revision)}
        sent = {e.transaction_id: e for e in newest.values() if isinstance(e, Transaction)}
        self.voided = {name for name, transaction in sent.items() if transaction.void}
        standing = [event for event in newest.values() if not event.void]
        undone = {event.reverses for event in standing if isinstance(event, Repayment)}
        timeline = sorted(
            (
                event
                for event in standing
                if not isinstance(event, Repayment)
                or not (event.reverses or event.repayment_id in undone)
            ),
            key=self._place,
        )
        self._amendments = [event for event in timeline if isinstance(event, Amendment)]
        early, named = [], set()
        for event in timeline:
            if isinstance(event, Transaction):
                self._pass_time(event.at.astimezone(zone))
                self._lend(event, [e for e in early if e.transaction_id == event.transaction_id])
                continue
            for part in self._parts(event):
                name = part.transaction_id
                named.add(name)
                if name in sent and name not in self.voided and name not in self.loans:
                    early.append(part)
                elif isinstance(part, Amendment):
                    self._amend(part, self._day(part.at))
                else:
                    local = part.at.astimezone(zone)
                    is_write_off = part.kind == "write_off"
                    self._pass_time(local.replace(hour=0, minute=0) if is_write_off else local)
                    self._receive(part, part.at)
        self.unknown_debts = named - sent.keys() - {None, ""}

    def assessment(self):
        """The fields of the user's last update, under `HistoryPredictor`."""
        loans = list(self.loans.values())
        late = [(loan, e, max(days, 0)) for loan in loans for e, days in loan.parts(self.today)]
        days_past_due = max((days for *_, days in late), default=0)
        lost = [loan for loan in loans if self._remembered(loan)]
        actual = sum(loan.use(amount) * min(days, 180) / 180 for loan, amount, days in late)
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
        currency, credit = self._currency, Counter()
        for (name, _), amount in (+self.credit).items():
            credit[name] += amount
        return {
            "currency": currency,
            "open_amount": owed.pop(currency, 0),
            "other_open_amounts": {name: amount for name, amount in owed.items() if amount},
            "credit_balance": credit.pop(currency, 0),
            "other_credit_balances": dict(credit),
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
        if loan.unpaid:
            days = max(loan.days_late(self.today), loan.worst)
            return ("unpaid", 180 if days >= 180 else 91, None) if days > 90 else None
        if loan.written_off_on:
            return "written_off", 180, None
        if loan.paid_at:
            return "settled", self._delay(loan), loan.paid_at
        return "cancelled", None, None

    @property
    def _currency(self):
        return next((loan.transaction.currency for loan in self.loans.values()), "XXX")

    @staticmethod
    def _place(event):
        if isinstance(event, Transaction):
            return (
                event.at,
                0,
                event.due_at or datetime.min.replace(tzinfo=UTC),
                event.transaction_id,
            )
        if isinstance(event, Amendment):
            return event.at, 1, event.amendment_id
        return event.at, 2, event.repayment_id

    @staticmethod
    def _parts(event):
        allocations = getattr(event, "allocations", None)
        if not allocations:
            return [event]
        amounts = [*sorted(allocations.items()), ("", event.amount - sum(allocations.values()))]
        return [
            replace(event, transaction_id=name, amount=amount, allocations=None)
            for name, amount in amounts
            if amount
        ]

    def _in_default(self):
        """By what stands now, or what was over 90 days late as a recent day of clearing began."""
        recent = [late for day, late in self._cures.items() if (self.today - day).days <= 90]
        return max([sum(self._arrears(self.today)), *recent]) > USUAL_DEBT / 100

    def _lot(self, loan):
        return self._day(loan.transaction.created_at), loan.due, loan.transaction.currency

    def _arrears(self, day):
        """Over 90 days late, and written off within a year."""
        unpaid, sizes, losses = Counter(), Counter(), {}
        for loan in self.loans.values():
            created, due, currency = lot = self._lot(loan)
            sizes[lot] = sizes[lot] or self._lot_sizes[lot]
            losses.setdefault(lot, []).extend(loan.losses)
            for amount, days in loan.parts(day):
                moved = created, day - timedelta(days=days), currency
                unpaid[moved] += amount
                sizes[moved] += self._lot_sizes[lot] * (moved[1] != due)
        late = lost = 0
        for lot, size in sizes.items():
            written_off, last = 0, date.min
            for on, part in sorted(losses.get(lot, ())):
                written_off, last = part + written_off * (on < last + YEAR), on
            written_off *= day < last + YEAR
            if unpaid[lot] + written_off > size / 100:
                late, lost = late + unpaid[lot] * ((day - lot[1]).days > 90), lost + written_off
        return late, lost

    def _note_clearing(self, loan, day):
        if (day - loan.due).days > 90 and day not in self._cures:
            self._cures[day] = self._arrears(day)[0]

    def _lend(self, transaction, early):
        currency, amount, limit = transaction.currency, transaction.amount, transaction.credit_limit
        for each in self._amendments:
            if each.kind == "limit_restated" and each.currency == currency:
                limit = each.amount if each.at >= transaction.at else limit
        if limit is not None:
            at, stated = self._limits.get(currency, (None, None))
            self._limits[currency] = (
                transaction.at,
                max(limit, stated or 0) if at == transaction.at else limit,
            )
        elif currency in self._amended_limits:
            limit = self._limits[currency][1]
        owed = sum(
            loan.unpaid + loan.written_off
            for loan in self.loans.values()
            if loan.transaction.currency == currency and not loan.ended
        )
        peak, whole = self._peaks.get(currency, 0), transaction.loan_amount or amount
        self._peaks[currency] = max(peak, owed + amount)
        owed, peak = self._before_instant.setdefault((currency, transaction.at), (owed, peak))
        full_use = max(peak, owed + whole) if limit is None else limit or whole
        due = self._day(max(transaction.at, transaction.due_at or transaction.at))
        for kind in ("payment", "credit_note") if not self.loans else ():
            for sums in (self.credit, self.money):
                sums[currency, kind] += sums.pop(("XXX", kind), 0)
        loan = self.loans[transaction.transaction_id] = Loan(transaction, due, full_use, amount)
        self._lot_sizes[self._lot(loan)] += amount
        self.money[currency, "billed"] += amount

        for event in early:
            if isinstance(event, Amendment):
                self._amend(event, self._day(transaction.at))
            else:
                self._receive(event, transaction.at)
        for kind in ("payment", "credit_note") if loan.unpaid else ():
            if credit := self.credit.pop((currency, kind), 0):
                self._spread(Repayment("-", "", "-", transaction.at, credit, kind), currency)

    def _amend(self, amendment, day):
        loan = self.loans.get(amendment.transaction_id)
        if amendment.kind == "limit":
            self._limits[amendment.currency] = None, amendment.amount
            self._amended_limits.add(amendment.currency)
        elif not loan or loan.ended or loan.written_off_on:
            return
        elif amendment.kind == "extension" and self._day(amendment.due_at) > loan.due:
            self._note_clearing(loan, day)
            loan.worst, loan.due = max(loan.worst, loan.days_late(day)), self._day(amendment.due_at)
            self._lot_sizes[self._lot(loan)] += loan.unpaid
        elif amendment.kind == "dispute_ended":
            loan.dispute_days = [each for each in loan.dispute_days if each <= day]
        elif amendment.kind == "dispute":
            endings = [
                each.kind
                for each in self._amendments[self._amendments.index(amendment) :]
                if each.transaction_id == amendment.transaction_id and "dispute_" in each.kind
            ]
            if endings[:1] != ["dispute_lost"]:
                loan.disputed = min(amendment.amount or loan.unpaid, loan.unpaid)
                left = range(1, 91 - len(loan.dispute_days))
                if not loan.dispute_days or loan.dispute_days[-1] <= day:
                    loan.dispute_days += [day + timedelta(days=each) for each in left]

    def _receive(self, repayment, now):
        """What its loan cannot take is spread as of `now`."""
        loan, left = self.loans.get(repayment.transaction_id), repayment.amount
        currency = repayment.currency or (
            loan.transaction.currency
            if loan and (not loan.ended or loan.written_off)
            else self._currency
        )
        if loan and currency == loan.transaction.currency:
            left = left or loan.unpaid + loan.written_off
            if repayment.kind != "write_off":
                self.money[currency, repayment.kind] += left
            left -= self._repay(loan, repayment, left)
        elif left and repayment.kind != "write_off":
            self.money[currency, repayment.kind] += left
        if left and not (repayment.transaction_id and repayment.kind == "write_off"):
            self._spread(replace(repayment, settled_at=now, amount=left), currency)

    def _spread(self, repayment, currency):
        left = repayment.amount
        loans = sorted(
            (loan for loan in self.loans.values() if loan.transaction.currency == currency),
            key=self._turn,
        )
        for disputed_too in (False, True):
            for loan in loans:
                if part := min(left, loan.unpaid - loan.disputed * (not disputed_too)):
                    left -= self._repay(loan, repayment, part)
        if repayment.kind != "write_off":
            self.credit[currency, repayment.kind] += left

    def _turn(self, loan):
        drawn = loan.transaction
        return loan.due, drawn.at, drawn.transaction_id

    def _repay(self, loan, repayment, amount):
        """Returns how much of the amount it took."""
        day, currency, kind = self._day(repayment.at), loan.transaction.currency, repayment.kind
        covered, recovered = min(amount, loan.unpaid), 0
        if covered and kind != "write_off":
            self._note_clearing(loan, day)
        if covered and kind == "payment":
            loan.worst = max(loan.worst, loan.days_late(day))
            loan.paid_at = None if repayment.undated else repayment.at
        loan.unpaid -= covered
        if kind != "write_off":
            recovered = min(amount - covered, loan.written_off)
            loan.written_off -= recovered
            self.money[currency, "write_off"] -= recovered
            if loan.is_crumb(loan.unpaid):
                self.money[currency, "credit_note"] += loan.unpaid
                loan.unpaid = Decimal(0)
        elif covered:
            if not loan.written_off_on:
                self._write_offs.append(loan)
            loan.written_off += covered
            loan.written_off_on = day
            loan.losses.append((day, covered))
            self.money[currency, "write_off"] += covered
        loan.disputed = min(loan.disputed, loan.unpaid)
        if not (loan.ended or loan.unpaid or loan.written_off):
            self._end(loan)
        return covered + recovered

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
            self.history.append(
                (day, loan.use(loan.transaction.loan_amount or loan.transaction.amount), delay)
            )

    def _remembered(self, loan):
        return bool(loan.written_off_on) and self.today < loan.written_off_on + YEAR

    def _delay(self, loan):
        return min(loan.worst, 180)

    def _day(self, at):
        return at.astimezone(self.zone).date()
