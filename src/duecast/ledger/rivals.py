"""Where several headers could be one column, what is under them decides, or a question is asked."""

import polars as pl

from duecast.ledger.cells import parse_labels, tidy
from duecast.ledger.dates import holds_dates
from duecast.ledger.files import Grid
from duecast.ledger.headers import USER_NOUNS, Layout, either_could_be
from duecast.ledger.vocabulary import header_key

SPELLINGS_OF_A_NAME = 1.25  # names outnumber their ids by up to this, as people retype them


def settle_rivals(grid: Grid, layout: Layout, found: dict[str, int], settled: set[str]) -> None:
    """Changes `found`. The columns in `settled` were named by an option or by a known system."""

    def rivals(name: str) -> list[int]:
        spare = (i for i in range(len(grid.headers)) if i not in found.values())
        asked = name in found and name not in settled
        return [i for i in spare if asked and layout.could_be(name, grid.headers[i])]

    for rival in rivals("user_id"):
        found["user_id"] = _customer(grid, found["user_id"], rival)
    for rival in rivals("created_at"):
        ours, theirs = (tidy(grid.columns[i]).cast(pl.String) for i in (found["created_at"], rival))
        is_loose = header_key(grid.headers[rival]) in layout.spellings["created_at"][1]
        if not is_loose and (ours.str.slice(0, 10) != theirs.str.slice(0, 10)).any():
            raise either_could_be(
                "created_at", [grid.headers[i] for i in (found["created_at"], rival)]
            )
    if "paid" in found and "paid" not in settled:
        cells = tidy(grid.columns[found["paid"]])
        if parse_labels(cells).count() < cells.count():  # it is no yes or no
            place, name = found.pop("paid"), "settled_at" if holds_dates(cells) else "amount_paid"
            if name not in settled:
                found.setdefault(name, place)
    is_debit = "amount" in found and header_key(grid.headers[found["amount"]]).startswith("debit")
    if not is_debit and "credit" not in settled:
        found.pop("credit", None)


def _customer(grid: Grid, first: int, rival: int) -> int:
    """`first` has the likelier header."""
    pairs = pl.DataFrame({"first": tidy(grid.columns[first]), "rival": tidy(grid.columns[rival])})
    pairs = pairs.drop_nulls().unique()
    firsts, rivals = pairs["first"].n_unique(), pairs["rival"].n_unique()
    key, rival_key = header_key(grid.headers[first]), header_key(grid.headers[rival])
    if rival_key.startswith(("account", "contact")):
        return first
    if key.startswith("account") and rivals and firsts <= max(rivals // 2, 1):
        return rival  # the first is an account of the general ledger
    nouns = {next(filter(each.startswith, USER_NOUNS.split()), "")[:4] for each in (key, rival_key)}
    slack = SPELLINGS_OF_A_NAME if rival_key.endswith("name") else 1
    if len(nouns) == 1 or len(pairs) <= min(firsts, rivals) * slack:
        return first
    raise either_could_be("user_id", [grid.headers[first], grid.headers[rival]])
