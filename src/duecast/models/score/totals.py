"""A batch of users' evidence on their day, in usual debts, split by what could be taken away."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duecast.core.aging import Aging
from duecast.core.arrears import DELINQUENT_AFTER_DAYS, UsualDebts
from duecast.core.debt import MAX_DELAY_DAYS
from duecast.core.events import NO_CURRENCY
from duecast.core.evidence import (
    DAILY_FADE,
    FULL_TERM_DAYS,
    HALF_LIVES,
    LATENESS,
    LINEAR_MEASURES,
    MEASURES,
    NO_EARNINGS,
    NO_LATENESS,
    YEAR_DAYS,
    YEARS,
    Evidence,
)
from duecast.core.lots import LOT_BYTES, LotColumn

Doubles = NDArray[np.float64]

COUNTED_FROM = 1 / 30  # of a usual debt: a smaller lot counts as its share of one
LATENESS_KEPT_DAYS, LATENESS_GONE_DAYS = 2 * YEAR_DAYS, 4 * YEAR_DAYS  # since a user was last late
# An open lot is in a column if it is over this many days past due, or its terms are so unusual.
OWED_OVER_DAYS = (-np.inf, 0, 15)
COUNTED_OVER_DAYS = (-np.inf, -60, -10, 0, 5, 15)
LONGER_TERMS, SHORTER_TERMS = (1.5, 2, 4), (0.75, 0.25)


def _slices(*widths: int) -> list[slice]:
    ends = np.cumsum(widths).tolist()
    return [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]


# The columns of earnings, and of what open lots add up to.
EARNED, BY_YEAR, BALANCE = _slices(len(HALF_LIVES), YEARS, len(HALF_LIVES))
LATE, OWED, COUNTED, ARREARS, UNLIMITED = _slices(
    MEASURES,
    len(OWED_OVER_DAYS),
    len(COUNTED_OVER_DAYS + LONGER_TERMS + SHORTER_TERMS),
    1,
    1,
)
_OWED_OVER, _COUNTED_OVER, _LONGER, _SHORTER = (
    np.array(each)[:, None]
    for each in (OWED_OVER_DAYS, COUNTED_OVER_DAYS, LONGER_TERMS, SHORTER_TERMS)
)
_BY_DAYS_LATE, _IS_LINEAR = LATENESS.T.copy(), np.arange(MEASURES)[:, None] < LINEAR_MEASURES
_NO_EVIDENCE = [Evidence().row(NO_CURRENCY)]
_FADE_RATES, _YEARS_BACK = np.log(DAILY_FADE)[:, None], np.arange(YEARS)[:, None]


class Part(IntEnum):
    NOT_DUE = 0
    OVERDUE = 1
    WRITTEN_OFF = 2


class Totals(NamedTuple):
    """Users are on the last axis, because arithmetic on whole rows is the fastest."""

    day: Doubles
    earned: Doubles  # (EARNED, BY_YEAR and BALANCE, users)
    lateness: Doubles  # (half-lives, measures, users), of what has been cleared
    open: Doubles  # (Part, LATE to UNLIMITED, users)
    earned_if_paid: Doubles  # (Part, as `earned`, users), had each been paid on its due day
    # One entry for each user and currency:
    first_account: NDArray[np.intp]  # of each user
    owed_e4: Doubles  # (Part, accounts)
    limit_e4: Doubles  # infinite where there is none
    usual_e4: Doubles


def totals_of(usual: UsualDebts, agings: Sequence[Aging]) -> Totals:
    rows = [row for aging in agings for row in aging.evidence or _NO_EVIDENCE]
    currencies, limits = [row.currency for row in rows], [row.limit_e4 for row in rows]
    counts = np.array([len(aging.evidence) or 1 for aging in agings])
    user_day = np.array([aging.day for aging in agings], np.float64)
    day, sizes = user_day.repeat(counts), {name: usual.size_e4(name) for name in set(currencies)}
    usual_e4 = np.array([sizes[name] for name in currencies])
    limit_e4 = np.array([np.inf if each is None else each for each in limits], np.float64)
    unlimited = np.isinf(limit_e4)

    open_lots, if_paid, owed_e4 = _open_lots(usual, [row.lots for row in rows], day, usual_e4)
    open_lots[:, UNLIMITED] = open_lots[:, OWED][:, :1] * unlimited
    earned = _earned([row.earned_on_terms for row in rows], day) / usual_e4
    earned = np.concatenate([earned, earned[EARNED]])
    if not usual.terms_days:
        earned[: BY_YEAR.stop] += (
            _earned([row.earned_without_terms for row in rows], day) / usual_e4
        )
    earned[BALANCE] *= unlimited
    if_paid[:, BALANCE] *= unlimited

    # Old lateness is forgotten, unless the user is late again.
    late = _unpacked([row.lateness for row in rows], NO_LATENESS)
    since = np.maximum(day - late[0], 0)
    kept = np.interp(since, (LATENESS_KEPT_DAYS, LATENESS_GONE_DAYS), (1, 0))
    kept[open_lots[:, LATE.start].any(0)] = 1
    lateness = late[1:].reshape(len(HALF_LIVES), MEASURES, -1)
    lateness *= (np.exp(_FADE_RATES * since) * kept)[:, None] / _powers(usual_e4)

    first = counts.cumsum() - counts
    by_user = [earned, lateness, open_lots, if_paid]
    if len(rows) > len(agings):
        by_user = [np.add.reduceat(each, first, -1) for each in by_user]
    earned, lateness, open_lots, if_paid = by_user
    return Totals(
        user_day, earned, lateness, open_lots, if_paid, first, owed_e4, limit_e4, usual_e4
    )


def earned_by(
    usual: UsualDebts,
    amount: Doubles | float,
    terms: Doubles | float,
    due_day: Doubles,
    day: Doubles,
) -> Doubles:
    """What lots would have earned by `day` if paid on their due days."""
    on_terms = amount * np.minimum(terms / FULL_TERM_DAYS, 1)
    counted = on_terms if usual.terms_days else np.where(terms, on_terms, amount)
    fade = np.exp(_FADE_RATES * (day - due_day))
    in_year = day // YEAR_DAYS - due_day // YEAR_DAYS == _YEARS_BACK
    return np.concatenate([fade * counted, in_year * counted, fade * on_terms])


def _unpacked(packed: Sequence[bytes], empty: bytes) -> Doubles:
    columns = np.array(packed, f"S{len(empty)}").view(np.float64)  # numpy pads bytes with zeros
    return columns.reshape(len(packed), -1).T.copy()


def _earned(packed: Sequence[bytes], day: Doubles) -> Doubles:
    sums = _unpacked(packed, NO_EARNINGS)
    last_day, earned = np.minimum(sums[0], day), sums[1:]
    earned[EARNED] *= np.exp(_FADE_RATES * (day - last_day))
    new_years = (day // YEAR_DAYS - last_day // YEAR_DAYS).astype(np.intp)
    if len(some := np.flatnonzero(new_years * last_day)):
        source = _YEARS_BACK - new_years[some]
        earned[BY_YEAR, some] = earned[BY_YEAR][np.maximum(source, 0), some] * (source >= 0)
    return earned


def _open_lots(
    usual: UsualDebts, packed: Sequence[bytes], day: Doubles, usual_e4: Doubles
) -> tuple[Doubles, Doubles, Doubles]:
    """By part and account: the lots' columns, what they would earn, and the amount."""
    account = np.arange(len(packed)).repeat(np.array(list(map(len, packed))) // LOT_BYTES)
    table = np.frombuffer(b"".join(packed)).reshape(-1, len(LotColumn)).T.copy()
    created, due_day, unpaid, written_off, lost = table
    days, terms = day[account] - due_day, due_day - created
    part = (days > 0).astype(np.intp)
    # A lot's unpaid layer lies on top of any that was written off, which is as late as can be.
    owed, late, owed_below, late_below = unpaid, unpaid, written_off, lost
    if len(some := np.flatnonzero(lost)):
        zeros = np.zeros(len(some))
        account = np.append(account, account[some])
        due_day, terms = np.append(due_day, due_day[some]), np.append(terms, terms[some])
        days, part = (
            np.append(days, zeros + MAX_DELAY_DAYS),
            np.append(part, [Part.WRITTEN_OFF] * len(some)),
        )
        owed, late = np.append(owed, written_off[some]), np.append(late, lost[some])
        owed_below, late_below = np.append(owed_below, zeros), np.append(late_below, zeros)

    size, days = usual_e4[account], np.minimum(days, MAX_DELAY_DAYS)
    amount, usual_terms = owed / size, max(usual.terms_days, 1)
    counted = _counted((owed + owed_below) / size) - _counted(owed_below / size)
    layer = _powers((late + late_below) / size) - _powers(late_below / size)
    columns = np.concatenate(
        [
            _BY_DAYS_LATE.take(np.maximum(days, 0).astype(np.intp), 1) * layer,
            (days > _OWED_OVER) * amount,
            (days > _COUNTED_OVER) * counted,
            (terms > _LONGER * usual_terms) * counted,
            (terms < _SHORTER * usual.terms_days) * counted,
            [amount * np.maximum(days / DELINQUENT_AFTER_DAYS - 1, 0), owed],
        ]
    )
    sums = _by_part(columns, part, account, len(packed))
    due = np.flatnonzero(part)
    today = day[account[due]]
    earned = earned_by(
        usual, late[due] / size[due], terms[due], np.minimum(due_day[due], today), today
    )
    return sums, _by_part(earned, part[due], account[due], len(packed)), sums[:, -1].copy()


def _by_part(
    columns: Doubles, part: NDArray[np.intp], account: NDArray[np.intp], accounts: int
) -> Doubles:
    width = len(columns)
    cells = (part * width + np.arange(width)[:, None]) * accounts + account
    sums = np.bincount(cells.ravel(), columns.ravel(), len(Part) * width * accounts)
    return sums.astype(np.float64, copy=False).reshape(len(Part), width, accounts)


def _counted(amount: Doubles) -> Doubles:
    return np.minimum(amount / COUNTED_FROM, 1)


def _powers(amount: Doubles) -> Doubles:
    return np.where(_IS_LINEAR, amount, np.sqrt(amount))
