"""A fraud model's folder: the same four files as a delay model's. Imports no torch."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from duecast.errors import DuecastError
from duecast.fraud.config import FraudConfig
from duecast.fraud.reports import COUNT_DAYS, LISTED_REPORTS, REPORT_COLUMNS
from duecast.fraud.view import EVENT_COLUMNS
from duecast.fraud.window import WINDOW_PAYMENTS
from duecast.model.folder import CONFIG_FILE, TRAINING_FILE, check_folder, read_json

FORMAT = 1
LAYOUT: dict[str, int | list[str]] = {
    "events": list(EVENT_COLUMNS),
    "window": WINDOW_PAYMENTS,
    "report_counts": [f"{days} days" for days in COUNT_DAYS],
    "reports": list(REPORT_COLUMNS),
    "listed_reports": LISTED_REPORTS,
}


class FraudInfo(Struct):
    """config.json."""

    format: int
    kind: str
    model_version: str
    fields: tuple[str, ...]  # for `ReportIndex`
    config: FraudConfig
    layout: dict[str, int | list[str]]
    sha256: dict[str, str]
    score_quantiles: list[float]  # of validation traffic, evenly spaced, for `BudgetThreshold`


class FraudTraining(Struct):
    """training.json."""

    payments: int
    training_frauds: int
    validation_frauds: int
    until: datetime | None
    label_delay_days: float
    pretrained: bool
    seed: int
    device: str
    validation_average_precision: float


def read_fraud_info(folder: Path) -> FraudInfo:
    """Describe the model, having checked that it is whole and that this version can run it."""
    if not (folder / CONFIG_FILE).is_file():
        raise DuecastError(f"{folder} is not a model folder; make one with `duecast fraud train`")
    check_folder(folder, "fraud", FORMAT, LAYOUT)
    return read_json(folder, CONFIG_FILE, FraudInfo)


def read_fraud_training(folder: Path) -> FraudTraining:
    return read_json(folder, TRAINING_FILE, FraudTraining)
