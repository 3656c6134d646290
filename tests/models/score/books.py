"""Random accounts in a form that a law can edit, and scorecards with wild weights."""

import random
from dataclasses import dataclass, replace

import numpy as np

from duecast.core.arrears import UsualDebts
from duecast.core.cohorts import Cohort, Priors
from duecast.core.profile import profile_of
from duecast.engine.estimates import assess_profiles
from duecast.models.score.features import LOWEST
from duecast.models.score.scorecard import PIECES, Scorecard, Weights, pieces_of
from tests.support.engine import FormulaPredictor
from tests.support.events import DAY_ZERO, UTC_CALENDAR, amend, draw, repay

TODAY = 2000
USUAL = UsualDebts({"EUR": 1000.0, "JPY": 150_000.0}, 1000.0, 30.0)
PRIORS = Priors(["sector"], [Cohort(("best",), 50, 0, 600), Cohort(("worst",), 50, 9, 400)])


@dataclass(frozen=True)
class Bill:
    day: int
    amount: float
    terms: int = 30
    cleared: tuple = ()  # each a day, an amount or None for all that is left, and a kind
    currency: str = "EUR"
    amended: tuple = ()  # each a day, a kind, an amount and a due day

    @property
    def due(self):
        return self.day + self.terms

    @property
    def left(self):
        amounts = [amount for _, amount, _ in self.cleared]
        return 0 if None in amounts else self.amount - sum(amounts)

    def cleared_on(self, day, amount=None, kind="payment"):
        return replace(self, cleared=(*self.cleared, (day, amount, kind)))

    def paid(self, days_late=0):
        return self.cleared_on(self.due + days_late)


@dataclass(frozen=True)
class User:
    bills: tuple
    limit: float | None = None  # in usual debts
    sector: str | None = None

    def plus(self, *bills):
        return replace(self, bills=(*self.bills, *bills))

    def swap(self, index, *bills):
        return replace(self, bills=(*self.bills[:index], *bills, *self.bills[index + 1 :]))

    def events(self, today=TODAY):
        events, attributes = [], self.sector and {"sector": self.sector}
        for number, bill in enumerate(self.bills):
            limit = self.limit and round(self.limit * USUAL.amounts[bill.currency])
            name, terms = str(number), bill.terms
            events.append(
                draw(name, bill.day, bill.amount, terms, limit, bill.currency, "u", attributes)
            )
            for part, (day, amount, kind) in enumerate(bill.cleared):
                if day <= today:
                    events.append(repay(name, day + 0.5, amount, kind, id=f"{name}/{part}"))
            for day, kind, amount, due in bill.amended:
                events += [amend(kind, name, day + 0.25, amount, due)] * (day <= today)
        return sorted(events, key=lambda event: event.order)


def assessments(scorecard, users, today=TODAY):
    profiles = [("u", profile_of(user.events(today), UTC_CALENDAR)) for user in users]
    return assess_profiles(profiles, FormulaPredictor(scorecard), DAY_ZERO + today, PRIORS)


def scores(scorecard, users, today=TODAY):
    return np.array([each.score for each in assessments(scorecard, users, today)])


def random_bill(rng, size=1.0, span=400):
    currency = rng.choice(["EUR"] * 5 + ["JPY"])
    amount = USUAL.amounts[currency] * size * 10 ** rng.uniform(-2, 1)
    day, terms = TODAY - int(rng.random() ** 2 * span), rng.choice([0, 3, 14, 30, 30, 30, 60, 150])
    return Bill(day, 20 * max(round(amount / 20), 1), terms, (), currency)


def random_user(rng):
    size, span = 10 ** rng.choice([-1, 0, 0, 0, 1, 3]), rng.choice([40, 150, 400, 1900])
    lateness, unpaid = rng.choice([0, 0, 2, 10, 60]), rng.choice([0, 0, 0.05, 0.4])
    bills = []
    for _ in range(rng.choice([1, 1, 2, 5, 20])):
        bill = random_bill(rng, size, span)
        if bills and rng.random() < 0.2:  # into the same lot
            bill = replace(bills[-1], amount=bill.amount, cleared=())
        day = max(bill.due + round(rng.expovariate(1) * lateness) - rng.choice([0, 0, 9]), bill.day)
        if rng.random() < 0.2 and day <= TODAY:
            kind = rng.choice(["payment"] * 4 + ["credit_note", "write_off"])
            bill, day = bill.cleared_on(day, bill.amount / 2, kind), day + rng.randrange(40)
        if rng.random() >= unpaid and day <= TODAY:
            bill = bill.cleared_on(
                day, None, rng.choice(["payment"] * 30 + ["credit_note", "write_off"])
            )
        bills.append(bill)
    limit = rng.choice([None, None, size * 2, size * 20])
    return User(tuple(bills), limit, rng.choice([None, None, "best", "worst"]))


def random_users(seed, count=250):
    rng = random.Random(seed)
    return rng, [random_user(rng) for _ in range(count)]


def wild_scorecard(seed, usual=USUAL):
    """Stored weights of any sign, on few features or on many."""
    rng, units, inputs = np.random.default_rng(seed), 6, PIECES * len(LOWEST)
    slopes = rng.normal(0, 1, (units, inputs)) * (rng.random((units, inputs)) < 0.3 / (1 + seed))
    middle = pieces_of(np.full((len(LOWEST), 1), -1.5))
    shifts = rng.normal(0, 2, (units, 1)) - slopes.clip(0) @ middle
    bends, votes = rng.choice([-1, 1], (units, 1)), rng.normal(0.2, 0.3, (1, units))
    return Scorecard.of(usual, Weights(slopes, shifts, bends, votes, np.full((1, 1), -1.0)))
