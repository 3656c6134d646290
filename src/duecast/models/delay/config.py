"""Everything that decides what a model is and how it learns. Imports no torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ModelConfig:
    # `paper`: utilization, delay and position of settled transactions, and nothing else.
    inputs: Literal["full", "paper"] = "full"
    encoder: Literal["transformer", "lstm", "gru"] = "transformer"
    # `distribution` also learns from unpaid debts. The others fit one number to closed debts.
    target: Literal["distribution", "log_days", "days"] = "distribution"
    utilization_bias: bool = True
    recency_bias: bool = True
    width: int = 32
    heads: int = 4
    layers: int = 1
    dropout: float = 0.1
    activation: Literal["silu", "relu"] = "silu"  # a folder that names none has SiLU

    # A prior from simulated payers weighs as much as this many of the book's own transactions.
    prior_transactions: int = 0
    max_epochs: int = 12
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
