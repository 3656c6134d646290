"""While a user's past is still arriving, a debt that looks unpaid may be paid by the next event."""

from msgspec import Struct
from msgspec.structs import replace

from duecast.core.outcome import Outcome
from duecast.core.profile import CreditProfile
from duecast.core.tokens import due_on


class Backfill(Struct, array_like=True, gc=False):
    """No warning is raised until it ends."""

    drawn: set[str] = set()  # open debts that came with it
    unsaid: set[str] = set()  # debts whose `unpaid` outcome waits for its end
    # Set once events come out of order: lateness after this day is not believed yet.
    trusted_day: int | None = None
    published_sequence: int = 0  # in a rebuild, that of the user's last score before it

    def sift(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Returns those that can be told now."""
        told = []
        for outcome in outcomes:
            key = outcome.transaction.transaction_id
            if outcome.status == "unpaid":
                self.unsaid.add(key)
                continue
            told.append(outcome)
            if outcome.closed:
                self.drawn.discard(key)
                self.unsaid.discard(key)
        return told

    def confirmed(self, profile: CreditProfile, day: int) -> CreditProfile:
        """A copy to read, without the lateness that is in doubt; or the profile, if none is."""
        if self.trusted_day is None:
            return profile
        whole = profile.with_disputes_excused(day) if profile.disputed else profile
        evidence = {currency: each.copy() for currency, each in whole.evidence.items()}
        postponed, places = {}, list(whole.by_due_day)
        for index, (due_day, created_local_us, token, key) in enumerate(places):
            if due_day >= day:
                break
            debt, is_new = whole.debts[key], key.removesuffix("\0") in self.drawn
            days = day - (due_day if is_new else max(due_day, self.trusted_day))
            if days > 0 and debt.unpaid_e4:
                evidence[debt.transaction.currency].postpone(debt, debt.unpaid_e4, days)
                postponed[key] = replace(debt, due_day=(due_day := due_day + days))
                places[index] = due_day, created_local_us, token and due_on(token, due_day), key
        if not postponed:
            return profile
        debts = whole.debts | postponed
        return replace(whole, debts=debts, by_due_day=sorted(places), evidence=evidence)
