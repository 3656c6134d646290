"""A simulated credit book.

Each user moves between three conditions. A sound user pays about on time, a stretched one is late
on large draws only, and a distressed one is late on all of them and may never pay. So a small draw
repaid on time says little about a user who was late on large ones, and recent behaviour says most.

Beside these ordinary payers are the punctual, for whom any slip is news; those who pay on one day
of the week; the slow but certain; and those who build a record, draw heavily and vanish.
"""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from duecast.errors import DuecastError
from duecast.ledger.table import MONEY, ROW_ORDER, SCHEMA, TIME

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

END = date(2025, 6, 30)
MAX_TRANSACTIONS = 15_000_000

_SOUND, _STRETCHED, _DISTRESSED = range(3)
_CONDITION_DAYS = 240  # mean time until a user's condition is drawn again
_TERMS_DAYS = (14, 30, 45, 60, 90)
_TERMS_SHARES = (0.15, 0.5, 0.12, 0.18, 0.05)
_DAY_SECONDS = 86_400
_PUNCTUAL, _PAYMENT_RUN, _SLOW_BUT_CERTAIN, _BUST_OUT = range(4)
_KIND_SHARES = (0.3, 0.1, 0.1, 0.03, 0.47)  # the last are the ordinary


class _Debts(NamedTuple):
    """One entry for each transaction. Times are in days from the book's start."""

    user: Ints
    created: Floats
    due: Floats | Ints
    condition: Ints
    settled: Floats
    never_repaid: NDArray[np.bool_]
    utilization: Floats


def simulate_book(
    users: int,
    seed: int,
    days: int = 730,
    end: date = END,
    mean_transactions: float = 15,
    shift: date | None = None,
) -> pl.DataFrame:
    """A ledger of the `days` that finish with `end`. The same arguments give the same book.

    Transactions created from `shift` onward follow other rules, which an older model gets wrong:
    terms over 30 days are paid weeks late, and stretched users put off small debts, not large ones.
    """
    if users < 1 or days < 1 or mean_transactions < 1:
        raise DuecastError("a book needs at least one user, one day and one transaction a user")
    if users * mean_transactions > MAX_TRANSACTIONS:
        raise DuecastError(f"a simulated book holds at most {MAX_TRANSACTIONS:,} transactions")
    rng = np.random.default_rng(seed)
    start = end - timedelta(days - 1)

    user, created, daily_rate = _activity(rng, users, start, days, mean_transactions)
    is_first = np.diff(user, prepend=-1) != 0
    gap_days = np.diff(created, prepend=0)
    terms = _terms(rng, user, users)
    limit = _limits(rng, is_first, gap_days)
    utilization = _utilizations(rng, user, daily_rate[user] * terms)
    condition = _conditions(rng, user, is_first, gap_days)

    shifted = created >= (days if shift is None else (shift - start).days)
    strain = _strain(rng, user, condition, np.where(shifted, 0.8 - utilization, utilization))
    delay = _delays(rng, user, strain, terms)
    never_repaid = rng.random(len(user)) < strain * np.where(condition == _DISTRESSED, 0.12, 0.01)

    due = np.floor(created) + terms
    settled = _business_time(rng, np.maximum(due + np.round(delay), np.ceil(created)), start, 0.9)
    ordinary = _Debts(user, created, due, condition, settled, never_repaid, utilization)
    *_, settled, never_repaid, utilization = _other_payers(rng, ordinary, start.weekday())
    settled += np.where(shifted & (terms > 30), rng.gamma(6, 4, len(user)).round(), 0)
    settled[never_repaid | (settled >= days)] = np.nan
    # Most users are cut off, or stop by themselves, soon after a debt that they never repay.
    last_day = np.full(users, np.inf)
    np.minimum.at(last_day, user[never_repaid], due[never_repaid] + 20)
    last_day[rng.random(users) < 0.15] = np.inf

    drawn = pl.DataFrame(
        {
            "user_id": user + 1,
            "created_at": created,
            "due_at": due,
            "settled_at": settled,
            "amount": np.round(utilization * limit, 2),
            "credit_limit": limit,
        },
        nan_to_null=True,
    ).filter(created < last_day[user])
    return _as_ledger(drawn, start)


def _activity(
    rng: np.random.Generator, users: int, start: date, days: int, mean_transactions: float
) -> tuple[Ints, Floats, Floats]:
    """Each transaction's user and time in days, by user and then time; each user's daily rate."""
    joined = np.maximum(rng.uniform(-0.6, 0.95, users), 0) * days
    weight = rng.lognormal(0, 0.8, users) * (days - joined)
    # The extra tenth makes up for the users who stop drawing.
    counts = 1 + rng.poisson(weight / weight.mean() * (mean_transactions - 1) * 1.1)
    user = np.repeat(np.arange(users), counts)
    day = np.floor(rng.uniform(joined[user], days))
    created = _business_time(rng, day, start, 0.8)
    created = np.where(created < days, created, day + created % 1)
    return user, created[np.lexsort((created, user))], counts / (days - joined)


def _business_time(rng: np.random.Generator, day: Floats, start: date, waits: float) -> Floats:
    """Add an hour of the working day. The share `waits` of weekend business is done on Monday."""
    weekday = (day + start.weekday()) % 7
    waiting = (weekday >= 5) & (rng.random(len(day)) < waits)
    return day + np.where(waiting, 7 - weekday, 0) + rng.triangular(6, 11, 21, len(day)) / 24


def _terms(rng: np.random.Generator, user: Ints, users: int) -> Ints:
    usual = rng.choice(_TERMS_DAYS, users, p=_TERMS_SHARES)[user]
    other = rng.choice(_TERMS_DAYS, len(user), p=_TERMS_SHARES)
    return np.where(rng.random(len(user)) < 0.85, usual, other)


def _limits(rng: np.random.Generator, is_first: NDArray[np.bool_], gap_days: Floats) -> Floats:
    """Limits are reviewed about every two years, and raised more often than cut."""
    count = len(is_first)
    reviewed = rng.random(count) < gap_days / 730
    growth = np.cumsum(np.where(reviewed, rng.normal(0.15, 0.25, count), 0))
    first = _latest(is_first)
    limit = np.exp(rng.normal(9.6, 0.9, count)[first] + growth - growth[first])
    rounded: Floats = np.ceil(limit / 500) * 500
    return rounded


def _utilizations(rng: np.random.Generator, user: Ints, open_at_once: Floats) -> Floats:
    """Users with many draws open at once make smaller ones."""
    habit = rng.uniform(0.25, 0.65, user[-1] + 1)[user] / np.maximum(open_at_once / 2.5, 1)
    drawn = rng.beta(2.5 * habit, 2.5 * (1 - habit))
    smallest = rng.uniform(0.01, 0.04, len(user))
    return np.where(drawn > smallest, drawn, smallest)


def _conditions(
    rng: np.random.Generator, user: Ints, is_first: NDArray[np.bool_], gap_days: Floats
) -> Ints:
    fragility = rng.beta(2, 2.2, user[-1] + 1)[user]
    luck = rng.random(len(user))
    drawn = np.select([luck < 0.3 * fragility, luck < fragility], [_DISTRESSED, _STRETCHED], _SOUND)
    changes = rng.exponential(_CONDITION_DAYS, len(user)) < gap_days
    conditions: Ints = drawn[_latest(is_first | changes)]
    return conditions


def _strain(rng: np.random.Generator, user: Ints, condition: Ints, utilization: Floats) -> Floats:
    """How hard each debt is to repay, from 0 to 1."""
    comfortable = rng.uniform(0.3, 0.6, user[-1] + 1)[user]
    excess = 1 / (1 + np.exp((comfortable - utilization) / 0.06))
    return np.choose(condition, [0.04 * excess, 0.8 * excess, 0.75 + 0.25 * excess])


def _delays(rng: np.random.Generator, user: Ints, strain: Floats, terms: Ints) -> Floats:
    """Days from the due date to payment, negative when early."""
    users, count = user[-1] + 1, len(user)
    habit = rng.choice(3, users, p=(0.25, 0.55, 0.2))[user]
    early = -rng.beta(2, 5, count) * terms
    punctual = rng.normal(-0.3, 0.9, count)
    casual = rng.gamma(2, 1.2, count)
    slowness = rng.normal(0, 0.3, users)[user]
    late = rng.lognormal(2.15 + 1.5 * strain + slowness, 0.55)
    is_late = rng.random(count) < np.clip(1.1 * strain, 0.015, 0.95)
    delay: Floats = np.where(is_late, late, np.choose(habit, [early, punctual, casual]))
    return delay


def _other_payers(rng: np.random.Generator, ordinary: _Debts, first_weekday: int) -> _Debts:
    user, created, due, condition, settled, never_repaid, utilization = ordinary
    users, count = user[-1] + 1, len(user)
    kind = rng.choice(len(_KIND_SHARES), users, p=_KIND_SHARES)[user]
    punctual, payment_run = kind == _PUNCTUAL, kind == _PAYMENT_RUN
    slow, bust_out = kind == _SLOW_BUT_CERTAIN, kind == _BUST_OUT

    troubled = (condition == _DISTRESSED) & (rng.random(users) < 0.3)[user]
    keeps_time = (punctual & ~troubled & (rng.random(count) > 0.03)) | bust_out
    day = np.where(keeps_time, due, np.floor(settled))
    run_weekday = rng.integers(5, size=users)[user]
    day = np.where(payment_run, day + (run_weekday - day - first_weekday) % 7, day)
    usual_delay = np.exp(rng.uniform(np.log(6), np.log(70), users))[user]
    day = np.where(slow, due + np.round(usual_delay * rng.lognormal(0, 0.15, count)), day)
    vanishes = bust_out & (created > rng.uniform(0.4, 1, users)[user] * created.max())
    return ordinary._replace(
        settled=day + settled % 1,
        never_repaid=(never_repaid & ~keeps_time & ~slow) | vanishes,
        utilization=np.where(vanishes, rng.uniform(0.7, 1, count), utilization),
    )


def _latest(flags: NDArray[np.bool_]) -> Ints:
    """For each position, the last one up to it that is flagged. The first must be."""
    latest: Ints = np.flatnonzero(flags)[np.cumsum(flags) - 1]
    return latest


def _as_ledger(drawn: pl.DataFrame, start: date) -> pl.DataFrame:
    origin = int(datetime.combine(start, time(), UTC).timestamp())
    seconds = (pl.col("created_at", "due_at", "settled_at") * _DAY_SECONDS).cast(pl.Int64) + origin
    ledger = drawn.with_columns(
        (seconds * 1_000_000).cast(TIME),
        pl.col("amount", "credit_limit").cast(MONEY),
        user_id="sim-user-" + pl.col("user_id").cast(pl.String).str.zfill(6),
        currency=pl.lit("USD"),
    ).sort(ROW_ORDER[:2])
    number = pl.int_range(1, pl.len() + 1).cast(pl.String).str.zfill(8)
    return ledger.with_columns(transaction_id="sim-" + number).select(SCHEMA.names())
