"""Serious arrears and the caps that they put on a score. Only material amounts count."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duecast.core.debt import DEFAULT_AFTER_DAYS
from duecast.core.evidence import Evidence
from duecast.core.units import ONE_E4

DELINQUENT_AFTER_DAYS = 30
PROBATION_DAYS = 90
DELINQUENT_CAP, DEFAULT_CAP, TOP_SCORE = 400, 300, 1000
MATERIAL_SHARE = 0.01  # of a usual debt

Amounts = Mapping[str, int]  # `_e4`, by currency
Cure = tuple[int, dict[str, int]]  # a day, and what was over 90 days past due as it began


class UsualDebts(Struct, frozen=True):
    """A book's median lots: the unit in which amounts of any currency are compared."""

    amounts: dict[str, float]
    other: float  # for a currency that the book did not have
    terms_days: float

    def size_e4(self, currency: str) -> float:
        return self.amounts.get(currency, self.other) * ONE_E4

    def debts_in(self, amounts: Amounts) -> float:
        debts = 0.0
        for currency, amount_e4 in amounts.items():
            debts += amount_e4 / self.size_e4(currency)
        return debts


class Arrears(Struct, gc=False):
    over_30: dict[str, int] = {}
    over_90: dict[str, int] = {}
    written_off: dict[str, int] = {}  # within a year, and not recovered
    ever_written_off: dict[str, int] = {}  # within a year
    cures: list[Cure] = []  # within the days of probation

    def last_cure(self, usual: UsualDebts) -> Cure | None:
        for cure in reversed(self.cures):
            if usual.debts_in(cure[1]) > MATERIAL_SHARE:
                return cure
        return None

    def weighed(self, usual: UsualDebts) -> tuple[float, float, float, float, bool]:
        """The four amounts in usual debts, and whether the user is on probation."""
        debts_in = usual.debts_in
        return (
            debts_in(self.over_30),
            debts_in(self.over_90),
            debts_in(self.written_off),
            debts_in(self.ever_written_off),
            self.last_cure(usual) is not None,
        )

    def delinquent(self, usual: UsualDebts) -> bool:
        return bool(is_delinquent(*self.weighed(usual)))


def is_delinquent(over_30: Any, _: Any, written_off: Any, *__: Any) -> Any:
    """Of `Arrears.weighed`, for one user or for arrays of them."""
    return over_30 + written_off > MATERIAL_SHARE


def caps_of(weighed: NDArray[np.float64]) -> NDArray[np.int64]:
    """The first axis is `Arrears.weighed`."""
    _, over_90, _, ever_written_off, on_probation = weighed
    in_default = (over_90 + ever_written_off > MATERIAL_SHARE) | (on_probation > 0)
    caps = np.full(in_default.shape, TOP_SCORE)
    caps[is_delinquent(*weighed)] = DELINQUENT_CAP
    caps[in_default] = DEFAULT_CAP
    return caps


def arrears_of(evidence: Mapping[str, Evidence], day: int, cures: Iterable[Cure]) -> Arrears:
    arrears = Arrears(cures=[cure for cure in cures if day <= cure[0] + PROBATION_DAYS])
    for currency, each in evidence.items():
        over_30 = over_90 = written_off = lost = 0
        for lot in each.lots.values():
            days = day - lot.due_day
            if (days > DELINQUENT_AFTER_DAYS or lot.lost_e4) and not lot.is_remainder:
                over_30 += lot.unpaid_e4 * (days > DELINQUENT_AFTER_DAYS)
                over_90 += lot.unpaid_e4 * (days > DEFAULT_AFTER_DAYS)
                written_off, lost = written_off + lot.written_off_e4, lost + lot.lost_e4
        if over_30:
            arrears.over_30[currency], arrears.over_90[currency] = over_30, over_90
        if lost:
            arrears.written_off[currency], arrears.ever_written_off[currency] = written_off, lost
    return arrears
