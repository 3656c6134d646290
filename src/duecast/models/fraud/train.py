"""From a table of payments to a pretrained encoder's file, and to a fraud model's folder."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import safetensors.torch
import torch

from duecast.core.events import NO_CURRENCY
from duecast.errors import DuecastError
from duecast.ledger.write import replace_file
from duecast.models.folder import check_replaceable
from duecast.models.fraud.config import EncoderConfig, FraudConfig
from duecast.models.fraud.encoder import HistoryEncoder
from duecast.models.fraud.examples import Labelled, before, labelled_examples
from duecast.models.fraud.finetune import average_precision, finetune, in_batches
from duecast.models.fraud.info import FRAUD, FraudInfo, FraudTraining
from duecast.models.fraud.pretrain import MIN_HISTORIES, prefix_future_pairs, pretrain
from duecast.models.torchscript import save_model
from duecast.models.training import Report, best_device, repeatable, tell

SCORE_QUANTILES = 2_000
TOO_FEW_HISTORIES = f"fewer than {MIN_HISTORIES} payments follow two others of the same user"
_ENCODER_KEY = "duecast-fraud-encoder-1"


@dataclass(frozen=True)
class Plan:
    fields: tuple[str, ...]
    until: datetime | None = None
    label_delay: timedelta = timedelta(0)
    config: FraudConfig = FraudConfig()  # noqa: RUF009 - frozen
    seed: int = 0
    report: Report = tell

    @property
    def device(self) -> torch.device:
        return best_device()


def pretrain_encoder(payments: pl.DataFrame, plan: Plan) -> HistoryEncoder | None:
    """Reads no label. None if there are too few histories to learn from."""
    config = plan.config.encoder
    pairs = prefix_future_pairs(
        before(payments, plan.until), plan.fields, config.histories, plan.seed
    )
    with repeatable(plan.seed, plan.device):
        return pretrain(pairs, config, plan.device, plan.report) if pairs else None


def save_encoder(encoder: HistoryEncoder, path: Path) -> None:
    metadata = {_ENCODER_KEY: msgspec.json.encode(encoder.config).decode()}
    content = safetensors.torch.save(encoder.state_dict(), metadata)
    replace_file(path, lambda draft: draft.write_bytes(content))


def load_encoder(path: Path) -> HistoryEncoder:
    try:
        with safetensors.safe_open(path, "pt") as file:
            config = msgspec.json.decode((file.metadata() or {})[_ENCODER_KEY], type=EncoderConfig)
        encoder = HistoryEncoder(config)
        encoder.load_state_dict(safetensors.torch.load_file(path))
    except OSError, KeyError, RuntimeError, msgspec.DecodeError, safetensors.SafetensorError:
        raise DuecastError(
            f"{path} is not an encoder that this version reads; make one with "
            "`duecast fraud pretrain`"
        ) from None
    return encoder


def labelled(payments: pl.DataFrame, plan: Plan) -> Labelled:
    if payments["is_fraud"].has_nulls():
        raise DuecastError("training needs a column of labels; only pretraining does without")
    if len(currencies := payments["currency"].unique().sort()) > 1:
        raise DuecastError(
            f"the payments are in {', '.join(currencies)}: a fraud model compares amounts, "
            "so convert them to one currency"
        )
    return labelled_examples(
        payments, plan.fields, plan.until, plan.label_delay, plan.config.max_examples, plan.seed
    )


def fit_to_folder(
    data: Labelled, encoder: HistoryEncoder | None, plan: Plan, out: Path
) -> FraudInfo:
    """Fine-tunes a copy of `encoder`, or with None trains from scratch."""
    config = replace(plan.config, encoder=encoder.config) if encoder else plan.config
    training, validation = data.training, data.validation
    with repeatable(plan.seed, plan.device):
        model = finetune(data, encoder, config, plan.device, plan.report)
        scores = in_batches(model, validation.model_rows)[:, 0]
    shares = (np.arange(SCORE_QUANTILES) + 0.5) / SCORE_QUANTILES
    quantiles = np.quantile(scores, shares, weights=validation.weights, method="inverted_cdf")

    record = FraudTraining(
        payments=data.payments,
        training_frauds=int(training.is_fraud.sum()),
        validation_frauds=int(validation.is_fraud.sum()),
        until=plan.until,
        label_delay_days=plan.label_delay / timedelta(1),
        pretrained=encoder is not None,
        seed=plan.seed,
        device=plan.device.type,
        validation_average_precision=average_precision(validation, scores),
    )
    own = {"fields": data.fields, "config": config, "score_quantiles": quantiles.tolist()}
    own["currency"] = None if data.currency == NO_CURRENCY else data.currency
    return save_model(model, FRAUD, out, record, **own)


def train_fraud_model(
    payments: pl.DataFrame, plan: Plan, out: Path, encoder: HistoryEncoder | None = None
) -> FraudInfo:
    """With no `encoder`, pretrains one on these payments."""
    check_replaceable(out)
    data = labelled(payments, plan)
    return fit_to_folder(data, encoder or pretrain_or_tell(payments, plan), plan, out)


def pretrain_or_tell(payments: pl.DataFrame, plan: Plan) -> HistoryEncoder | None:
    encoder = pretrain_encoder(payments, plan)
    if encoder is None:
        plan.report(f"Not pretraining: {TOO_FEW_HISTORIES}")
    return encoder
