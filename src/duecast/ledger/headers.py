"""Which of a file's headers is which column."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from duecast.errors import DuecastError


def _names(first: str, second: str = "") -> frozenset[str]:
    return frozenset(a + b for a, b in product(first.split(), second.split() or [""]))


_USER = "user customer client borrower buyer debtor payer cust"
_DEBT = "transaction invoice loan txn tx inv document doc"
_ID = "id number no nr num code ref"
_WHEN = "at on date time datetime timestamp dt"

# After a column's own name, its spellings from the surest to the loosest.
_SPELLINGS = {
    "user_id": (_names(_USER, _ID), _names(_USER) | _names("account", _ID), _names(_USER, "name")),
    "transaction_id": (_names(_DEBT, _ID), _names("invoice transaction id num")),
    "created_at": (
        _names(f"{_DEBT} created creation issue issued disbursed disbursement", _WHEN),
        _names("created issued date datetime timestamp"),
    ),
    "due_at": (_names("due maturity paymentdue", _WHEN) | _names("due datedue"),),
    "settled_at": (
        _names("settled settlement paid repaid cleared clear", _WHEN)
        | _names("date", "paid settled"),
        _names("payment repayment", _WHEN),
    ),
    "amount": (_names(_DEBT, "amount amt total value"), _names("amt principal total value")),
    "credit_limit": (_names("limit creditline"),),
    "currency": (_names("ccy currencycode invoicecurrency"),),
}
# An unused header with one of these in it may be a column that seems to be absent.
_HINTS = {
    "due_at": "due|matur|terms|^term$|termdays|tenor|deadline|venc|echeance|fallig",
    "settled_at": "settle|paid|repa[yi]|clear|paymentda|paydate|status|pagam|paiement|bezahl",
    "credit_limit": "limit",
    "currency": "currenc|ccy",
}


@dataclass(frozen=True)
class Layout:
    """The columns of one kind of file."""

    spellings: Mapping[str, tuple[frozenset[str], ...]]
    required: tuple[str, ...]

    def count_known(self, cells: Sequence[str], given: Mapping[str, str]) -> int:
        """How many columns `cells` would name as a header row."""
        return sum(bool(self._candidates(name, cells, given)) for name in self.spellings)

    def locate(self, headers: Sequence[str], given: Mapping[str, str]) -> dict[str, int]:
        """The position of each column that the file has."""
        if unknown := given.keys() - self.spellings.keys():
            known = ", ".join(self.spellings)
            raise DuecastError(f"--column {min(unknown)} is not one of {known}")
        found = {}
        for name in self.spellings:
            candidates = self._candidates(name, headers, given)
            if len(candidates) > 1:
                choices = " and ".join(repr(headers[index]) for index in candidates)
                raise DuecastError(
                    f"{choices} could each be {name}: "
                    f"rename one, or choose with --column {name}=HEADER"
                )
            if candidates:
                found[name] = candidates[0]
            elif given.get(name):
                raise DuecastError(f"no header is {given[name]!r}. {_listed(headers)}")
        if missing := [name for name in self.required if name not in found]:
            raise DuecastError(
                f"found no column for {', '.join(missing)}. {_listed(headers)} "
                f"If the file has a row for each transaction, use --column {missing[0]}=HEADER"
            )
        return found

    def _candidates(self, name: str, headers: Sequence[str], given: Mapping[str, str]) -> list[int]:
        if name in given:
            wanted = given[name].strip()
            exact = [i for i, header in enumerate(headers) if header == wanted]
            loose = [i for i, header in enumerate(headers) if _key(header) == _key(wanted) != ""]
            return (exact or loose) if wanted else []
        taken = {_key(header) for header in given.values()}
        keys = [_key(header) for header in headers]
        for spellings in ({_key(name)}, *self.spellings[name]):
            if matches := [i for i, key in enumerate(keys) if key in spellings - taken]:
                return matches
        return []


LEDGER = Layout(_SPELLINGS, ("user_id", "created_at", "amount"))
PAYMENTS = Layout(
    {
        **_SPELLINGS,
        "transaction_id": (*_SPELLINGS["transaction_id"], _names("payment", _ID)),
        "created_at": (*_SPELLINGS["created_at"], _names("payment", _WHEN)),
        "settled_at": _SPELLINGS["settled_at"][:1],
        "amount": (*_SPELLINGS["amount"], _names("paymentamount")),
        "is_fraud": (_names("fraud txfraud fraudflag fraudulent hascbk chargeback ischargeback"),),
    },
    (*LEDGER.required, "is_fraud"),
)


def refuse_lookalikes(absent: Sequence[str], unused: Mapping[str, bool]) -> None:
    """Missing the column of payment dates would put every user in default, so ask first.

    `unused` says of each header that matched no column whether it has dates under it.
    """
    for name, hint in _HINTS.items():
        suspects = [header for header in unused if re.search(hint, _key(header))]
        if not suspects and name.endswith("_at"):
            suspects = [header for header, has_dates in unused.items() if has_dates]
        if name in absent and suspects:
            raise DuecastError(
                f"found no column for {name}, but it may be {' or '.join(map(repr, suspects))}: "
                f"name it with --column {name}=HEADER, or say there is none with --column {name}="
            )


def _key(header: str) -> str:
    plain = unicodedata.normalize("NFKD", header).casefold().replace("#", "no")
    return "".join(filter(str.isalnum, plain))


def _listed(headers: Sequence[str]) -> str:
    return f"The headers are {', '.join(repr(header[:40]) for header in headers[:40] if header)}."
