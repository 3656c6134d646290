"""Where several headers could be one column, what is under them decides, or a question is asked."""

import polars as pl

from duecast.ledger.cells import parse_labels, tidy
from duecast.ledger.dates import holds_dates
from duecast.ledger.files import Grid
from duecast.ledger.headers import USER_NOUNS, Layout, either_could_be
from duecast.ledger.vocabulary import VOCABULARY, header_key, key_of, meanings_of

SPELLINGS_OF_A_NAME = 1.25  # names outnumber their ids by up to this, as people retype them
# What such a header is, if it has dates under it, or anything else but yes and no.
_FLAGS = {
    "paid": ("settled_at", "amount_paid"),
    "void": ("voided_at", None),
    "written_off": ("written_off_at", "amount_written_off"),
}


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
    for flag, (if_dates, otherwise) in _FLAGS.items():
        cells = tidy(grid.columns[found[flag]]) if flag in found.keys() - settled else pl.Series()
        if parse_labels(cells).count() < cells.count():  # it is no yes or no
            place, name = found.pop(flag), if_dates if holds_dates(cells) else otherwise
            if name and name not in settled:
                found.setdefault(name, place)
    if "status" in found.keys() - settled and header_key(grid.headers[found["status"]]) == "state":
        words = tidy(grid.columns[found["status"]]).drop_nulls().cast(pl.String).unique()
        if meanings_of(VOCABULARY.statuses).keys().isdisjoint(map(key_of, words)):
            del found["status"]  # it is part of an address
    if "terms" not in settled and "due_at" in {*found, *settled}:
        found.pop("terms", None)
    is_debit = "amount" in found and header_key(grid.headers[found["amount"]]).startswith("debit")
    if not is_debit and "credit" not in settled:
        found.pop("credit", None)


def _customer(grid: Grid, first: int, rival: int) -> int:
    """`first` has the likelier header."""
    pairs = pl.DataFrame({"first": tidy(grid.columns[first]), "rival": tidy(grid.columns[rival])})
    pairs = pairs.drop_nulls().unique()
    firsts, rivals = pairs["first"].n_unique(), pairs["rival"].n_unique()
    key, rival_key = header_key(grid.headers[first]), header_key(grid.headers[rival])
    if rival_key.startswith(("account", "contact", "name")):
        return first
    if key.startswith("account") and rivals and firsts <= max(rivals // 2, 1):
        return rival  # the first is an account of the general ledger
    nouns = {next(filter(each.startswith, USER_NOUNS.split()), "")[:4] for each in (key, rival_key)}
    slack = SPELLINGS_OF_A_NAME if rival_key.endswith("name") else 1
    if len(nouns) == 1 or len(pairs) <= min(firsts, rivals) * slack:
        return first
    raise either_could_be("user_id", [grid.headers[first], grid.headers[rival]])
