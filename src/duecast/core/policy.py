"""A lender's rules: how much a user may owe, and what is answered to a draw."""

import re
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct, json

from duecast.core.events import MAX_AMOUNT
from duecast.core.units import ONE_E4

if TYPE_CHECKING:  # the client reads the settings, and has no numpy
    from duecast.core.arrears import UsualDebts
    from duecast.core.profile import CreditProfile

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10**7)]


class Band(Struct, frozen=True, forbid_unknown_fields=True):
    from_score: Annotated[int, Meta(ge=0, le=1000)]
    limit_multiple: Annotated[float, Meta(ge=0, le=1000)]  # of the balance that a user has proved
    decision: Literal["approve", "review"] = "approve"


class Policy(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    version: Annotated[str, Meta(min_length=1, max_length=64)]
    bands: tuple[Band, ...] = (  # a score below the first is declined
        Band(500, 0.5, "review"),
        Band(600, 1),
        Band(650, 1.5),
        Band(700, 2),
        Band(800, 3),
    )
    max_days_past_due: Count = 10
    max_p_late_30: Share = 0.3
    max_terms_days: Count = 180
    max_lag_seconds: Count = 90
    hold_seconds: Annotated[int, Meta(ge=1, le=10**7)] = 3600
    loss_given_default: Share = 0.6
    blocked_users: frozenset[str] = frozenset()
    fixed_limits: dict[str, dict[str, Decimal]] = {}  # by user and currency

    def __post_init__(self) -> None:
        for low, high in pairwise(self.bands):
            if low.from_score >= high.from_score or low.limit_multiple > high.limit_multiple:
                raise ValueError("bands must rise in from_score, and not fall in limit_multiple")
        for user_id, limits in self.fixed_limits.items():
            for currency, limit in limits.items():
                is_money = limit.is_finite() and 0 <= limit < MAX_AMOUNT
                if not (is_money and re.fullmatch("[A-Z]{3}", currency)):
                    raise ValueError(f"the fixed limit of {user_id!r} must be as in {{EUR = 5000}}")

    @cached_property
    def full_version(self) -> str:
        """With a digest, so that a file that was edited under the same version is told apart."""
        return f"{self.version}+{sha256(json.encode(self, order='sorted')).hexdigest()[:8]}"

    @property
    def approved_from(self) -> int:
        return next((band.from_score for band in self.bands if band.decision == "approve"), 1001)

    def band_of(self, score: int) -> Band | None:
        return next((band for band in reversed(self.bands) if score >= band.from_score), None)

    def recommended_limit_e4(
        self, user_id: str, currency: str, score: int, status: str, proved_e4: float
    ) -> int:
        if status == "default" or user_id in self.blocked_users:
            return 0
        if (fixed := self.fixed_limits.get(user_id)) is not None:
            return int(fixed.get(currency, 0) * ONE_E4)
        band = self.band_of(score)
        limit_e4 = band.limit_multiple * proved_e4 if band else 0
        return int(min(round(limit_e4 / ONE_E4), MAX_AMOUNT - 1) * ONE_E4)


DEFAULT_POLICY = Policy("default")
UNPROVED_SHARE = 0.5  # of a usual debt: what a user counts as having proved with no record


def proved_balance_e4(profile: CreditProfile, currency: str, day: int, usual: UsualDebts) -> float:
    """The highest balance that the user has repaid, as far as their payments have earned it.

    So drawing more proves nothing, and nor does a large draw that is repaid at once.
    """
    is_priced = currency in usual.amounts or currency == profile.currency
    least_e4 = UNPROVED_SHARE * usual.size_e4(currency) * is_priced
    if (evidence := profile.evidence.get(currency)) is None:
        return least_e4
    earned_e4 = evidence.earned_e4(day, without_terms=not usual.terms_days)
    return max(min(profile.exposures[currency].repaid_peak_e4, earned_e4), least_e4)
