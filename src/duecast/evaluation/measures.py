"""Shares, deciles and calibration of a table's columns."""

import polars as pl


def share(flags: pl.Series) -> float | None:
    return flags.sum() / len(flags) if len(flags) else None  # type: ignore[return-value]


def decile(value: pl.Expr) -> pl.Expr:
    """From 1 (lowest) to 10. Equal values stay together, so some deciles can be empty."""
    return ((value.rank("average") - 0.5) * 10 / value.len()).floor().cast(pl.Int32) + 1


def calibration(happened: pl.Series, chance: pl.Series) -> list[dict[str, float]]:
    """The predicted and the observed share in each decile of `chance`."""
    rows = pl.DataFrame({"observed": happened, "predicted": chance})
    groups = rows.group_by(decile=decile(pl.col("predicted")))
    return groups.agg(pl.mean("predicted", "observed"), count=pl.len()).sort("decile").to_dicts()
