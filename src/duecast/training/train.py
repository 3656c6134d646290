"""From users' events to a model folder."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import torch

from duecast.core.calendar import Calendar, date_of
from duecast.core.events import Event
from duecast.inference.export import one_thread, save_model
from duecast.model.config import ModelConfig
from duecast.model.folder import ModelInfo, TrainingRecord, check_replaceable
from duecast.model.variants import VARIANTS
from duecast.training.examples import build_examples
from duecast.training.fit import fit


def train_model(
    histories: Iterable[list[Event]],
    until: datetime | None,
    calendar: Calendar,
    out: Path,
    config: ModelConfig = VARIANTS["default"],
    seed: int = 0,
    progress: bool = True,
) -> ModelInfo:
    """Train on what was known before `until`. `histories` gives one user's events at a time."""

    def report(line: str) -> None:
        if progress:
            print(line, file=sys.stderr, flush=True)

    check_replaceable(out)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with repeatable(seed, device):
        report("Replaying the ledger")
        examples = build_examples(histories, until, calendar)
        report(f"Training on {len(examples):,} transactions of {examples.users:,} users ({device})")
        model, epochs, validation = fit(examples.to(device), config, report)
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
    )
    return save_model(model.cpu(), config, record, out)


@contextmanager
def repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Sums depend on the number of threads."""
    with one_thread(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
