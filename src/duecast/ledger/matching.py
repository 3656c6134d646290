"""Which of one user's unnamed payments cleared the debts that a ledger shows as cleared."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import inf

from msgspec import Struct

POSTING_LAG_DAYS = 7  # a payment's date may follow the day on which it cleared a debt by this


class Claim(Struct, gc=False):
    """A debt. Of its amount, `cleared_e4` is no longer owed and no payment explains that yet."""

    transaction_id: str
    loan_id: str | None
    clearing_id: str | None
    created_day: int
    settled_day: int | None
    cleared_e4: int
    open_e4: int


class Money(Struct, gc=False):
    index: int
    loan_id: str | None  # the only debts that it may pay
    clearing_id: str | None
    day: int
    left_e4: int
    unapplied_e4: int | None  # what the file says has cleared nothing
    is_loose: bool  # a credit note that the dates of payment need not include
    parts_e4: dict[str, int] = {}

    def give(self, claim: Claim, most_e4: int) -> int:
        if part_e4 := min(most_e4, self.left_e4):
            self.left_e4 -= part_e4
            self.parts_e4[claim.transaction_id] = (
                self.parts_e4.get(claim.transaction_id, 0) + part_e4
            )
        return part_e4


def match(claims: Sequence[Claim], money: Sequence[Money], has_states: bool) -> None:
    """Both are in one currency: the claims by due date, and the money by time."""
    by_loan = defaultdict[str | None, list[Money]](list)
    for each in money:
        by_loan[each.loan_id].append(each)
    unnamed = by_loan.pop(None, [])
    instalments = defaultdict[str | None, list[Claim]](list)
    for claim in claims if by_loan else ():
        instalments[claim.loan_id].append(claim)
    for loan_id, own in by_loan.items():
        _explain(instalments[loan_id], own)
        _pay_open(instalments[loan_id], own, may_prepay=True)
    if has_states:
        _explain(claims, unnamed)
        _pay_open(claims, unnamed, may_prepay=False)


def _explain(claims: Sequence[Claim], money: Sequence[Money]) -> None:
    held_back = [min(each.unapplied_e4 or 0, each.left_e4) for each in money]
    for each, amount_e4 in zip(money, held_back, strict=True):
        each.left_e4 -= amount_e4
    _pair(claims, money, lambda c: c.clearing_id, lambda m: m.clearing_id)
    _pair(claims, money, lambda c: (c.settled_day, c.cleared_e4), lambda m: (m.day, m.left_e4))
    _pair(claims, money, lambda c: c.settled_day, lambda m: m.day)

    waiting = [claim for claim in claims if claim.cleared_e4]
    dated = sorted((each for each in waiting if each.settled_day), key=lambda c: c.settled_day or 0)
    queue = deque(each for each in money if each.left_e4 and not each.is_loose)
    for claim in dated:
        claim.cleared_e4 -= _draw(
            claim, claim.cleared_e4, queue, (claim.settled_day or 0) + POSTING_LAG_DAYS
        )

    # If the payments do not reach back as far as the debts, it is the oldest that they miss.
    undated = [claim for claim in waiting if not claim.settled_day]
    queue = deque(each for each in money if each.left_e4)
    missing_e4 = sum(claim.cleared_e4 for claim in undated) - sum(each.left_e4 for each in queue)
    for claim in undated:
        missed_e4 = min(max(missing_e4, 0), claim.cleared_e4)
        missing_e4 -= missed_e4
        claim.cleared_e4 -= _draw(claim, claim.cleared_e4 - missed_e4, queue)

    for each, amount_e4 in zip(money, held_back, strict=True):
        # What the file says was applied, and no debt here took, cleared one that it does not list.
        each.left_e4 = amount_e4 if each.unapplied_e4 is not None else each.left_e4


def _pair(
    claims: Iterable[Claim],
    money: Iterable[Money],
    claim_key: Callable[[Claim], Hashable],
    money_key: Callable[[Money], Hashable],
) -> None:
    queues = defaultdict[Hashable, deque[Money]](deque)
    for each in money:
        if each.left_e4 and (key := money_key(each)):
            queues[key].append(each)
    for claim in claims if queues else ():
        if claim.cleared_e4 and (queue := queues.get(claim_key(claim))):
            claim.cleared_e4 -= _draw(claim, claim.cleared_e4, queue)


def _draw(claim: Claim, wanted_e4: int, queue: deque[Money], last_day: float = inf) -> int:
    drawn_e4 = 0
    while drawn_e4 < wanted_e4 and queue and queue[0].day <= last_day:
        drawn_e4 += queue[0].give(claim, wanted_e4 - drawn_e4)
        if not queue[0].left_e4:
            queue.popleft()
    return drawn_e4


def _pay_open(claims: Sequence[Claim], money: Sequence[Money], may_prepay: bool) -> None:
    """What is left pays debts that the file shows open, since it says how the others were paid."""
    if not (money := [each for each in money if each.left_e4]):
        return
    owing = [claim for claim in claims if claim.open_e4]
    for each in money:
        owed = [claim for claim in owing if may_prepay or claim.created_day <= each.day]
        if each.is_loose:  # one that cancels an invoice has its amount
            owed.sort(key=lambda claim: claim.open_e4 != each.left_e4)
        for claim in owed:
            claim.open_e4 -= each.give(claim, claim.open_e4)
            if not each.left_e4:
                break
        owing = [claim for claim in owing if claim.open_e4]
