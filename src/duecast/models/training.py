"""What the training of every kind of model shares."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from duecast.models.torchscript import one_thread

Report = Callable[[str], None]  # takes a line of progress


def tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def say_nothing(line: str) -> None:
    pass


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Sums depend on the number of threads."""
    with one_thread(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
