"""Ids for transactions that have none, which a later export gives again whatever its order."""

from hashlib import blake2b

import polars as pl

from duecast.ledger.faults import name_rows
from duecast.ledger.sheet import Sheet
from duecast.ledger.table import DERIVED_PREFIX, SCHEMA


def with_derived_ids(table: pl.DataFrame, sheet: Sheet) -> pl.DataFrame:
    """Changing this recipe would make a running worker count republished transactions twice."""
    rest = [name for name in ("is_fraud", *sheet.attributes) if name in table]
    if (alike := table.select(*SCHEMA, *rest).is_duplicated()).any():
        sheet.report(
            "with no transaction ids, identical rows count as separate transactions: "
            + name_rows(table["row"].filter(alike))
        )
    # Of twins, the one paid first keeps the first number when the other is paid too.
    table = table.sort("currency", "due_at", "settled_at", "credit_limit", *rest, nulls_last=True)
    fixed = pl.format("{}|{}|{}", pl.col("created_at").dt.epoch("us"), "amount", "user_id")
    keys = table.select(key=fixed).select(
        pl.format("{}|{}", pl.int_range(pl.len()).over("key"), "key")
    )
    digests = (blake2b(key.encode(), digest_size=10).hexdigest() for key in keys.to_series())
    return table.with_columns(transaction_id=pl.Series([DERIVED_PREFIX + each for each in digests]))
