"""From users' events to a model folder."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from duecast.core.arrears import DELINQUENT_AFTER_DAYS
from duecast.core.calendar import Calendar, date_of
from duecast.core.debt import DEFAULT_AFTER_DAYS
from duecast.core.events import Event
from duecast.ledger.table import MOST_UNDATED_SHARE
from duecast.models.delay.config import ModelConfig
from duecast.models.delay.examples import build_examples
from duecast.models.delay.fit import fit
from duecast.models.delay.heads import Labels
from duecast.models.delay.info import DELAY, DelayInfo, TrainingRecord
from duecast.models.delay.variants import VARIANTS
from duecast.models.folder import check_replaceable
from duecast.models.score.fit import fit_scorecard
from duecast.models.score.sample import BookSample
from duecast.models.score.scorecard import PRIOR_ROLL_DEBTS, PRIOR_ROLL_RATE
from duecast.models.torchscript import save_model
from duecast.models.training import best_device, repeatable, say_nothing, tell


def train_model(
    histories: Iterable[list[Event]],
    until: datetime | None,
    calendar: Calendar,
    out: Path,
    config: ModelConfig = VARIANTS["default"],
    seed: int = 0,
    progress: bool = True,
) -> DelayInfo:
    """Train on what was known before `until`. `histories` gives one user's events at a time."""
    check_replaceable(out)
    report, device = tell if progress else say_nothing, best_device()
    sample = BookSample(until, calendar)
    with repeatable(seed, device):
        report("Replaying the ledger")
        examples = build_examples(sample.taking_from(histories), until, calendar)
        cases = sample.cases(examples.end_day)
        if examples.undated_share > MOST_UNDATED_SHARE:
            report(
                f"{examples.undated_share:.0%} of payments have no date, so the ledger shows "
                "little but its unpaid debts and nothing is learned from it. Give the dates "
                "with --payments"
            )
            examples, cases = examples.unlabelled(), []
        report(f"Training on {len(examples):,} transactions of {examples.users:,} users ({device})")
        model, epochs, validation, own_weight = fit(examples.to(device), config, report)
        score = fit_scorecard(cases, sample.usual_debts())
    report(
        f"Learned from the ledger: {score.own_weight:.0%} of the score ({score.cases:,} cases with "
        f"90 known days after them) and {own_weight:.0%} of the delay model"
        + ". The rest is a prior from simulated payers"
        * (min(own_weight, score.own_weight) < 1)
    )
    record = TrainingRecord(
        users=examples.users,
        transactions=len(examples),
        closed=int(examples.labels.closed.sum()),
        first_day=date_of(int(examples.created.min())),
        last_day=date_of(examples.end_day - 1),
        until=until,
        zone=calendar.zone.key,
        seed=seed,
        device=device.type,
        epochs=epochs,
        validation=validation,
        own_weight=own_weight,
        scorecard_own_weight=score.own_weight,
    )
    scorecard = replace(score.scorecard, roll_rate=_roll_rate(examples.labels))
    return save_model(model.cpu(), DELAY, out, record, config=config, scorecard=scorecard)


def _roll_rate(labels: Labels) -> float:
    delays = labels.delay[labels.horizon > DEFAULT_AFTER_DAYS]
    late, defaulted = (int((delays > n).sum()) for n in (DELINQUENT_AFTER_DAYS, DEFAULT_AFTER_DAYS))
    return (defaulted + PRIOR_ROLL_RATE * PRIOR_ROLL_DEBTS) / (late + PRIOR_ROLL_DEBTS)
