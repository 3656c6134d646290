"""Each user's profile after all of a ledger's events, without the steps on the way."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

import polars as pl
from msgspec import json

from duecast.core.calendar import Calendar
from duecast.core.profile import CreditProfile, pack_profile, profile_of
from duecast.ledger.events import events_by_user
from duecast.ledger.shards import map_shards

SHARD_ROWS = 50_000
MOST_PROCESSES = 3  # more would outrun the one that scores their profiles


def ledger_profiles(
    ledger: pl.DataFrame, before: datetime, calendar: Calendar
) -> Iterator[tuple[str, CreditProfile]]:
    """Of the users who had a transaction by then, in no order."""
    fold_shard = partial(_packed_profiles, before, calendar)
    for packed in map_shards(fold_shard, ledger, SHARD_ROWS, MOST_PROCESSES):
        yield from json.decode(packed, type=list[tuple[str, CreditProfile]])


def _packed_profiles(before: datetime, calendar: Calendar, ledger: pl.DataFrame) -> bytes:
    profiles = (
        (own[0].user_id, profile_of(own, calendar)) for own in events_by_user(ledger, before)
    )
    return pack_profile(
        [(user, profile) for user, profile in profiles if profile.usual_draw.transactions]
    )
