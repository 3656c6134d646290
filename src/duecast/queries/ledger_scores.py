"""Every user of a ledger scored on one day, for `duecast score`, the portfolio and notebooks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from msgspec.structs import asdict

from duecast.config import Settings
from duecast.core.calendar import Calendar, date_of, day_number
from duecast.core.policy import proved_balance_e4
from duecast.core.profile import CreditProfile
from duecast.core.score import Assessment
from duecast.core.units import decimal_of
from duecast.engine.estimates import assess_profiles
from duecast.errors import DuecastError
from duecast.inference.local import LocalPredictor
from duecast.ledger.events import events_by_user
from duecast.ledger.profiles import ledger_profiles
from duecast.ledger.table import MONEY, days_before_last, span_of
from duecast.ledger.users import Users, with_attributes


def day_asked(
    ledger: pl.DataFrame, as_of: date | None, calendar: Calendar, tell: Callable[[str], None]
) -> int:
    first, last = map(calendar.day, span_of(ledger))
    if as_of and day_number(as_of) < first:
        raise DuecastError(f"the ledger starts on {date_of(first)}, after --as-of")
    if not as_of and (gap := days_before_last(ledger)):
        tell(
            f"the ledger's last date, {date_of(last)}, stands alone {gap} days after the rest, and "
            "every debt is aged to it: if it is mistyped, correct it or give --as-of"
        )
    return day_number(as_of) if as_of else last


@contextmanager
def model_for(
    ledger: pl.DataFrame, day: int, given: Path | None, calendar: Calendar, progress: bool = True
) -> Iterator[Path]:
    """If none is given, one that is trained on what was known by that day."""
    with TemporaryDirectory() as scratch:
        if given is None:
            from duecast.models.delay.train import train_model

            end, given = calendar.start(day + 1), Path(scratch, "model")
            train_model(events_by_user(ledger, end), end, calendar, given, progress=progress)
        yield given


def scores_of(
    ledger: pl.DataFrame,
    day: int,
    model: Path,
    settings: Settings,
    attributes: Users | None = None,
) -> pl.DataFrame:
    calendar, predictor, policy = (
        Calendar(settings.zone),
        LocalPredictor(model),
        settings.credit_policy,
    )

    def row(said: Assessment, profile: CreditProfile) -> dict[str, object]:
        proved_e4 = proved_balance_e4(profile, said.currency, day, predictor.scorecard.usual)
        limit_e4 = policy.recommended_limit_e4(
            said.user_id, said.currency, said.score, said.status, proved_e4
        )
        return asdict(said) | {
            "reasons": " ".join(f"{each.text} (-{each.points})" for each in said.reasons),
            "other_open_amounts": _listed(said.other_open_amounts),
            "other_credit_balances": _listed(said.other_credit_balances),
            "recommended_limit": decimal_of(limit_e4),
        }

    profiles, rows = (
        ledger_profiles(ledger, calendar.start(day + 1), calendar),
        list[dict[str, object]](),
    )
    for some in batched(
        with_attributes(profiles, attributes or {}), settings.batch_records, strict=False
    ):
        assessments = assess_profiles(some, predictor, day, settings.priors)
        rows += map(row, assessments, (profile for _, profile in some))
    if not rows:
        raise DuecastError(f"no transaction stood on {date_of(day)}")
    types = dict.fromkeys(("open_amount", "credit_balance", "recommended_limit"), MONEY)
    texts = dict.fromkeys(("other_open_amounts", "other_credit_balances"), pl.String())
    scores = pl.DataFrame(rows, schema_overrides={**types, **texts})
    return scores.with_columns(pl.col(pl.Float64).round(6)).sort("user_id")


def _listed(amounts: dict[str, Decimal]) -> str | None:
    return "; ".join(f"{name} {amount}" for name, amount in sorted(amounts.items())) or None
