"""Streaming credit-risk scores. `duecast.score` is for notebooks, and loads nothing until used."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duecast.notebook import score

__all__ = ["score"]


def __getattr__(name: str) -> Any:
    if name == "score":
        from duecast.notebook import score

        return score
    raise AttributeError(f"module 'duecast' has no attribute {name!r}")
