"""The default model, the paper's, and the rows of the paper's Table 2."""

from dataclasses import replace

from duecast.models.delay.config import ModelConfig

_PAPER = ModelConfig(inputs="paper", target="log_days", layers=2)

VARIANTS: dict[str, ModelConfig] = {
    "default": ModelConfig(activation="relu", prior_transactions=1000),
    "paper": _PAPER,
    "lstm": replace(_PAPER, encoder="lstm", layers=1),
    "gru": replace(_PAPER, encoder="gru", layers=1),
    "plain-transformer": replace(_PAPER, utilization_bias=False, recency_bias=False),
    "recency-only": replace(_PAPER, utilization_bias=False),
    "utilization-only": replace(_PAPER, recency_bias=False),
    "no-log-transform": replace(_PAPER, target="days"),
}
