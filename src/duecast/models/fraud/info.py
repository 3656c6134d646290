"""The fraud model as a `ModelKind`, and what its folder says of it. Imports no torch."""

from datetime import datetime

from msgspec import Struct

from duecast.core.events import EARLIEST_US, NO_CURRENCY, TransactionCreated
from duecast.core.units import ONE_E4
from duecast.errors import DuecastError
from duecast.models.fraud.config import FraudConfig
from duecast.models.fraud.inputs import EVENT_COLUMNS, fraud_row, stack_fraud_rows
from duecast.models.fraud.reports import COUNT_DAYS, LISTED_REPORTS, REPORT_COLUMNS, ReportIndex
from duecast.models.fraud.window import WINDOW_PAYMENTS
from duecast.models.kind import ModelInfo, ModelKind, Trial


class FraudInfo(ModelInfo):
    """config.json."""

    fields: tuple[str, ...]  # for `ReportIndex`
    config: FraudConfig
    score_quantiles: list[float]  # of validation traffic, evenly spaced, for `BudgetThreshold`
    kind: str = "fraud"
    currency: str | None = None  # of its training. If that is not known, each user's first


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


def _trials(info: FraudInfo | None) -> list[Trial]:
    if info is None:
        raise DuecastError("workers need its config.json, so name the model's folder")
    payment = TransactionCreated("trial", "trial", EARLIEST_US, ONE_E4, NO_CURRENCY)
    return [Trial(stack_fraud_rows([fraud_row(b"", payment, ReportIndex(info.fields))]), (1, 1))]


FRAUD = ModelKind(
    name="fraud",
    info_type=FraudInfo,
    layout={
        "events": list(EVENT_COLUMNS),
        "window": WINDOW_PAYMENTS,
        "report_counts": [f"{days} days" for days in COUNT_DAYS],
        "reports": list(REPORT_COLUMNS),
        "listed_reports": LISTED_REPORTS,
    },
    input_names=("EVENTS__0", "CODES__1", "LENGTHS__2", "REPORTS__3"),
    output_name="FRAUD__0",
    trials=_trials,
    train_command="duecast fraud train",
    pointer_fact="fraud_models",
    required=False,
    half_precision=False,
)
