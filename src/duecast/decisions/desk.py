"""Decides on requests for credit. Any number of processes may, for the same user at once."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from threading import Lock
from typing import Protocol

from msgspec import json
from msgspec.structs import replace

from duecast.core.decision import Ground, Inputs, decide
from duecast.core.policy import Policy
from duecast.core.units import decimal_of
from duecast.decisions.answers import DecisionRequest
from duecast.engine.outputs import output_id
from duecast.errors import DuecastError, UnavailableError
from duecast.queries.limits import drawn_among, held, lenders_limit, owed, standing_holds
from duecast.queries.service import Queries
from duecast.queries.what_if import Appraisal, Appraised
from duecast.state.decisions import Decision, DecisionStore, UserDecisions

PATIENCE_SECONDS = 20  # for our turn, while others change the same user's holds


class RequestTakenError(DuecastError):
    """The request's id cannot be used in this way."""


class NoDecisionError(DuecastError):
    pass


class Stream(Protocol):
    def is_stale(self, user_id: str, as_of_day: int, max_lag_seconds: int) -> bool: ...

    def publish(self, decisions: Sequence[Decision]) -> None:
        """Returns once they are safe."""


class Desk:
    def __init__(self, queries: Queries, stream: Stream | None) -> None:
        """With no `stream`, the stored accounts are all that there is."""
        self._queries, self._stream, self._policy = queries, stream, queries.policy
        self._store: DecisionStore = queries.decisions
        self._publishing = Lock()

    def decide_all(self, requests: list[DecisionRequest]) -> list[Decision | DuecastError]:
        """Each is stored and published before any is returned."""
        answers: dict[int, Decision | DuecastError] = {}
        for _ in _turns():
            waiting = {n: each for n, each in enumerate(requests) if n not in answers}
            answers |= self._decide_once(waiting)
            if len(answers) == len(requests):
                break
        # Also those that were stored before: whoever stored one may have failed to publish it.
        self._publish([each for each in answers.values() if isinstance(each, Decision)])
        return [answers[number] for number in range(len(requests))]

    def find(self, user_id: str, request_id: str) -> Decision:
        found = self._store.read({user_id: [request_id]})[user_id].decisions.get(request_id)
        return found or self._missing(user_id, request_id)

    def recent(self, user_id: str) -> list[Decision]:
        """The newest first."""
        ids = self._store.read({user_id: ()})[user_id].book.recent
        decisions = self._store.read({user_id: ids})[user_id].decisions
        return [decisions[key] for key in reversed(ids) if key in decisions]

    def release(self, user_id: str, request_id: str) -> None:
        """An approval whose hold has ended is left as it is."""
        for _ in _turns():
            own = self._store.read({user_id: [request_id]})[user_id]
            decision = own.decisions.get(request_id) or self._missing(user_id, request_id)
            if not decision.hold_expires_at:
                raise NoDecisionError(f"request {request_id!r} was not approved, so it has no hold")
            account = self._queries.account(user_id, may_be_new=True).account
            if decision.released_at:
                break
            if request_id not in standing_holds(self._queries.store, account, own.book.holds):
                return
            del own.book.holds[request_id]
            decision.released_at = datetime.now(UTC)
            if not self._store.write({user_id: own}):
                break
        self._publish([decision])

    def _decide_once(
        self, requests: dict[int, DecisionRequest]
    ) -> dict[int, Decision | DuecastError]:
        """Leaves out the requests of users for whom another process wrote first."""
        wanted = defaultdict[str, set[str]](set)
        for request in requests.values():
            wanted[request.user_id].add(request.request_id)
        stored = self._store.read(wanted)
        appraisals = self._queries.answer_all([Appraised(each) for each in requests.values()])
        answers, changed = dict[int, Decision | DuecastError](), dict[str, UserDecisions]()
        for (number, request), appraisal in zip(requests.items(), appraisals, strict=True):
            user_id, own = request.user_id, stored[request.user_id]
            if isinstance(appraisal, UnavailableError):
                raise appraisal
            if isinstance(appraisal, DuecastError):
                answers[number] = appraisal
            elif earlier := own.decisions.get(request.request_id):
                answers[number] = self._again(request, earlier, appraisal)
            elif drawn_among(self._queries.store, appraisal.as_of.account, [request.request_id]):
                answers[number] = RequestTakenError(
                    f"the user already has a transaction {request.request_id!r}: use a new id"
                )
            else:
                if user_id not in changed:
                    changed[user_id], account = own._replace(decisions={}), appraisal.as_of.account
                    own.book.holds = standing_holds(self._queries.store, account, own.book.holds)
                answers[number] = decision = self._decision(request, appraisal, own)
                own.decisions[request.request_id] = decision
                changed[user_id].decisions[request.request_id] = decision
                own.book.note(decision)
        overtaken = self._store.write(changed) if changed else set()
        return {n: each for n, each in answers.items() if requests[n].user_id not in overtaken}

    def _again(
        self, request: DecisionRequest, earlier: Decision, appraisal: Appraisal
    ) -> Decision | DuecastError:
        key, currency = request.request_id, (request.currency or earlier.currency).upper()
        asked = request.amount, request.terms_days, currency
        if asked != (earlier.amount, earlier.terms_days, earlier.currency):
            return RequestTakenError(f"request {key!r} was made with other content: use a new id")
        has_expired = earlier.hold_expires_at and earlier.hold_expires_at <= datetime.now(UTC)
        account = appraisal.as_of.account
        if earlier.released_at or (
            has_expired and not drawn_among(self._queries.store, account, [key])
        ):
            ending = "was released" if earlier.released_at else "has expired"
            return RequestTakenError(f"the hold of request {key!r} {ending}: use a new id")
        return earlier

    def _decision(self, request: DecisionRequest, found: Appraisal, own: UserDecisions) -> Decision:
        policy, user_id, currency = self._policy, request.user_id, found.currency
        as_of, now, score = found.as_of, datetime.now(UTC), found.before
        account, lag = as_of.account, policy.max_lag_seconds
        inputs = Inputs(
            score.score,
            score.status,
            score.days_past_due * found.is_materially_overdue,
            [Ground(reason.code, reason.text) for reason in score.reasons],
            found.delay.p_late_30,
            lenders_limit(account, currency),
            found.recommended_limit,
            owed(account, currency),
            held(own.book.holds, currency),
            len(own.book.holds),
            bool(account.record.event_count),
            currency in account.profile.evidence,
            as_of.is_incomplete,
            bool(self._stream and self._stream.is_stale(user_id, as_of.day, lag)),
        )
        verdict, reasons = decide(
            policy, user_id, request.amount, currency, request.terms_days, inputs
        )
        loss_share = Decimal(f"{found.p_default * policy.loss_given_default:.7f}")
        return Decision(
            output_id(user_id, request.request_id),
            request.request_id,
            user_id,
            _money(request.amount),
            currency,
            request.terms_days,
            verdict,
            _money(inputs.available),
            reasons,
            score.score,
            score.p_delinquent,
            found.delay.model_dump(),
            _money(request.amount * loss_share),
            policy.full_version,
            score.model_version,
            as_of.dated["as_of"],
            now,
            now + timedelta(seconds=policy.hold_seconds) if verdict == "approve" else None,
            inputs,
            _rules_for(policy, user_id),
        )

    def _missing(self, user_id: str, request_id: str) -> Decision:
        self._queries.account(user_id, may_be_new=True)  # which raises if they were erased
        raise NoDecisionError(f"user {user_id!r} has no decision on request {request_id!r}")

    def _publish(self, decisions: list[Decision]) -> None:
        if self._stream and decisions:
            with self._publishing:
                self._stream.publish(decisions)


def _turns() -> Iterator[None]:
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.005
    while time.monotonic() < deadline:
        yield
        time.sleep(random.uniform(0, pause := min(2 * pause, 0.2)))
    raise UnavailableError("too many requests for this user at once: try again")


def _money(amount: Decimal) -> Decimal:
    return amount.quantize(decimal_of(0))


def _rules_for(policy: Policy, user_id: str) -> str:
    fixed = {user_id: policy.fixed_limits[user_id]} if user_id in policy.fixed_limits else {}
    own = replace(policy, blocked_users=policy.blocked_users & {user_id}, fixed_limits=fixed)
    return json.encode(own).decode()
