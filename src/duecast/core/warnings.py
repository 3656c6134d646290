"""Early warnings: raised once when a condition begins, cleared once when it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from heapq import nsmallest
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from duecast.core.debt import DEFAULT_AFTER_DAYS, Debt

if TYPE_CHECKING:  # the client reads the thresholds, and has no numpy
    from duecast.core.aging import Aging

MOST_UNMATCHED_WARNINGS = 20  # for one user at a time; the rest wait their turn

Severity = Literal["low", "medium", "high", "critical"]
FLAGS = ("likely_late", "high_utilization")  # of single transactions
_SEVERITIES: dict[str, Severity] = {
    "score_drop": "medium",
    "likely_late": "high",
    "high_utilization": "low",
    "unknown_debt": "low",
}


@dataclass(frozen=True)
class Thresholds:
    past_due_days: tuple[int, ...] = (5, 30, 60, 90)
    score_drop_points: int = 150
    score_drop_days: int = 30
    p_late_30: float = 0.2
    utilization_above_habit: float = 0.6

    def __post_init__(self) -> None:
        if min(*self.past_due_days, self.score_drop_points, self.score_drop_days) < 1:
            raise ValueError("days and points must be at least 1")
        if not (0 < self.p_late_30 <= 1 and 0 < self.utilization_above_habit <= 1):
            raise ValueError("p_late_30 and utilization_above_habit must be above 0, at most 1")


class ActiveWarning(Struct, array_like=True, gc=False):
    kind: str
    episode: int  # how often this user has met this condition
    severity: Severity
    transaction_ids: list[str]
    warning_id: str = ""  # once it has been published


class WarningChange(Struct, gc=False):
    condition: str
    warning: ActiveWarning
    state: Literal["raised", "cleared"]
    message: str
    evidence: dict[str, float]


class WarningState(Struct, array_like=True, gc=False):
    """The warnings that stand for one user, by condition."""

    active: dict[str, ActiveWarning] = {}
    episodes: dict[str, int] = {}
    highs: list[tuple[int, int]] = []  # falling scores, each with the last day that it stood
    highs_are_odds: bool = False  # those that 0.1.0 stored are of the paper's score
    withheld: bool = False  # one would have been raised, and waits for more events
    episodes_before: int = 0  # after a rebuild, more than any that were lost

    def past_due(self, aging: Aging, limits: Thresholds, hold: bool) -> list[WarningChange]:
        """With `hold`, a repayment may be waiting unread, so nothing is raised."""
        days, changes = aging.days_past_due, []
        for threshold in limits.past_due_days:
            condition = f"past_due_{threshold}"
            if days <= threshold or not self._may_raise(condition, hold):
                continue
            message = f"A payment is {days} days past due: ask the user when it will be made."
            evidence = {"days_past_due": float(days), "threshold_days": float(threshold)}
            changes.append(
                self._raise(condition, "past_due", aging.oldest_overdue, message, evidence)
            )
        if not aging.written_off:  # writing a debt off is no cure
            for condition, warning in list(self.active.items()):
                if warning.kind == "past_due" and days <= int(condition.rpartition("_")[2]):
                    message = f"The oldest unpaid debt is now {days} days past due."
                    message = message if days else "Nothing is past due any more."
                    changes.append(self._clear(condition, message))
        return changes

    def note_score(self, score: int, day: int, limits: Thresholds) -> int:
        """Returns how far it is below the recent high."""
        if not self.highs_are_odds:
            self.highs, self.highs_are_odds = [], True
        highs = self.highs
        if highs:
            highs[-1] = (highs[-1][0], day)
        while highs and (highs[-1][0] <= score):
            highs.pop()
        highs.append((score, day))
        while highs[0][1] < day - limits.score_drop_days:
            del highs[0]
        return highs[0][0] - score

    def score(
        self, score: int, day: int, limits: Thresholds, hold: bool = False
    ) -> list[WarningChange]:
        drop = self.note_score(score, day, limits)
        if "score_drop" in self.active:
            if drop < limits.score_drop_points / 2:  # the gap stops a wavering score from repeating
                return [self._clear("score_drop", f"The score has steadied at {score}.")]
        elif drop >= limits.score_drop_points and self._may_raise("score_drop", hold):
            message = f"The score fell from {score + drop} to {score}: review the credit limit."
            evidence = {"high_score": float(score + drop), "drop_points": float(drop)}
            return [self._raise("score_drop", "score_drop", None, message, evidence)]
        return []

    def unmatched(self, transaction_ids: frozenset[str], hold: bool) -> list[WarningChange]:
        """`transaction_ids` are named by a repayment or an amendment, and have not arrived."""
        standing = {name: each for name, each in self.active.items() if each.kind == "unknown_debt"}
        changes = [
            self._clear(condition, "The transaction has arrived, or nothing names it any more.")
            for condition, warning in standing.items()
            if warning.transaction_ids[0] not in transaction_ids
        ]
        room = MOST_UNMATCHED_WARNINGS - len(standing) + len(changes)
        unraised = (key for key in transaction_ids if f"unknown_debt_{key}" not in standing)
        for key in nsmallest(room, unraised) if room else ():
            if self._may_raise(condition := f"unknown_debt_{key}", hold):
                message = (
                    "An event names a transaction that has not arrived: send it, or correct the "
                    "event. Until then any amount that was paid counts as paid on account."
                )
                changes.append(self._raise(condition, "unknown_debt", key, message, {}))
        return changes

    def drawn(self, debt: Debt, p_late_30: float, limits: Thresholds) -> list[WarningChange]:
        changes, usual = [], debt.usual_utilization
        if p_late_30 >= limits.p_late_30:
            message = (
                f"A new transaction has a {p_late_30:.0%} chance of being over 30 days late: "
                "review it before extending more credit."
            )
            changes += self._flag("likely_late", debt, message, {"p_late_30": p_late_30})
        if usual is not None and debt.utilization - usual >= limits.utilization_above_habit:
            message = (
                f"A new transaction has a utilization of {debt.utilization:.0%}, against a usual "
                f"{usual:.0%}: ask what it is for."
            )
            evidence = {"utilization": debt.utilization, "usual_utilization": usual}
            changes += self._flag("high_utilization", debt, message, evidence)
        return changes

    def closed(self, is_open: Callable[[str], bool]) -> list[WarningChange]:
        changes = []
        for condition in FLAGS:
            if warning := self.active.get(condition):
                if still_open := list(filter(is_open, warning.transaction_ids)):
                    warning.transaction_ids = still_open
                else:
                    message = "No flagged transaction is open any more."
                    changes.append(self._clear(condition, message))
        return changes

    def restore(self, condition: str, warning_id: str) -> None:
        """One that consumers hold. What it flags is found again from the events."""
        kind = next((k for k in ("past_due", "unknown_debt") if condition.startswith(k)), condition)
        severity = _severity(kind, condition)
        debt_ids = [condition.removeprefix(f"{kind}_")] if kind == "unknown_debt" else []
        self.active[condition] = ActiveWarning(kind, 0, severity, debt_ids, warning_id)

    def _may_raise(self, condition: str, hold: bool) -> bool:
        if condition in self.active:
            return False
        self.withheld |= hold
        return not hold

    def _flag(
        self, kind: str, debt: Debt, message: str, evidence: dict[str, float]
    ) -> list[WarningChange]:
        """One warning stands for as long as any transaction that it flagged is open."""
        transaction_id = debt.transaction.transaction_id
        if warning := self.active.get(kind):
            warning.transaction_ids.append(transaction_id)
            return []
        return [self._raise(kind, kind, transaction_id, message, evidence)]

    def _raise(
        self,
        condition: str,
        kind: str,
        transaction_id: str | None,
        message: str,
        evidence: dict[str, float],
    ) -> WarningChange:
        episode = self.episodes[condition] = self.episodes.get(condition, self.episodes_before) + 1
        debt_ids = [transaction_id] if transaction_id else []
        warning = self.active[condition] = ActiveWarning(
            kind, episode, _severity(kind, condition), debt_ids
        )
        return WarningChange(condition, warning, "raised", message, evidence)

    def _clear(self, condition: str, message: str) -> WarningChange:
        return WarningChange(condition, self.active.pop(condition), "cleared", message, {})


def fraud_warning(transaction_id: str, fraud_score: float) -> WarningChange:
    """About one payment, not a condition that lasts, so it is never cleared."""
    message = (
        f"A payment has a {fraud_score:.0%} chance of being fraud: check it before paying out."
    )
    warning, evidence = (
        ActiveWarning("fraud", 1, "high", [transaction_id]),
        {"fraud_score": fraud_score},
    )
    return WarningChange(f"fraud_{transaction_id}", warning, "raised", message, evidence)


def _severity(kind: str, condition: str) -> Severity:
    if kind != "past_due":
        return _SEVERITIES[kind]
    threshold_days = int(condition.rpartition("_")[2])
    if threshold_days >= DEFAULT_AFTER_DAYS:
        return "critical"
    return "high" if threshold_days >= 60 else "medium" if threshold_days >= 30 else "low"
