"""Refused records of a user. While one is open, the user's figures may be wrong."""

from msgspec import Struct

from duecast.core.events import Event, Identity

MOST_GAPS = 1000


class Gap(Struct, array_like=True, frozen=True, gc=False):
    """An event of this identity and at least this revision fills it."""

    identity: Identity | None = None  # None: the record was too damaged to tell
    revision: int = 0

    def is_filled_by(self, event: Event) -> bool:
        return self.identity == event.identity and event.revision >= self.revision


class GapNotice(Struct, gc=False):
    """It stands among a user's events: a dead letter was made or, with no gap, closed."""

    user_id: str
    at_us: int  # only its place in the merge
    letter_id: str
    gap: Gap | None


def with_notice(gaps: dict[str, Gap], notice: GapNotice) -> dict[str, Gap]:
    """By dead letter. Past the limit the newest stands for all the rest, and no event fills it."""
    if notice.gap is None:
        return {key: gap for key, gap in gaps.items() if key != notice.letter_id}
    if notice.letter_id in gaps:
        return gaps
    if len(gaps) < MOST_GAPS:
        return gaps | {notice.letter_id: notice.gap}
    return dict(list(gaps.items())[:-1]) | {notice.letter_id: Gap()}


def rescorings_between(before: dict[str, Gap], after: dict[str, Gap]) -> int:
    """In all, two for each gap closed and one while any is open.

    No order of reading changes that sum, so a run that crashed cannot outrank the next.
    """
    return 2 * (len(after) < len(before)) + bool(after) - bool(before)
