"""Everything that decides what a fraud model is and how it learns. Imports no torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class EncoderConfig:
    width: int = 32
    heads: int = 4
    layers: int = 2
    block_bits: int = 64  # of each of the four hash blocks; at most 256

    histories: int = 12_000
    updates: int = 600
    learning_rate: float = 4e-3
    negatives: Literal["matched", "random"] = "matched"


@dataclass(frozen=True)
class FraudConfig:
    encoder: EncoderConfig = EncoderConfig()
    use_reports: bool = True
    head_width: int = 64
    dropout: float = 0.1
    history_dropout: float = 0.5

    max_examples: int = 80_000  # of each class
    updates: int = 600
    head_updates: int = 1_500
    learning_rate: float = 4e-3
    encoder_learning_rate: float = 4e-4
    weight_decay: float = 0.1
