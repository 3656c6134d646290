"""Which of a file's headers is which column."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from duecast.errors import DuecastError
from duecast.ledger.vocabulary import System, header_key, key_of, system_of


def _names(first: str, second: str = "") -> frozenset[str]:
    return frozenset(a + b for a, b in product(first.split(), second.split() or [""]))


USER_NOUNS = "customer client borrower buyer debtor payer cust user"
_DEBT = "transaction invoice loan txn tx inv document doc"
_ID = "id number no nr num code ref"
_WHEN = "at on date time datetime timestamp dt"
_AMOUNT = "amount amt"

# After a column's own name, its spellings from the surest to the loosest.
_SPELLINGS = {
    "user_id": (
        _names(USER_NOUNS, _ID),
        _names(USER_NOUNS),
        _names("account", _ID),
        _names(f"{USER_NOUNS} contact", "name"),
    ),
    "transaction_id": (_names(_DEBT, _ID), _names("invoice transaction id num")),
    "created_at": (
        _names(f"{_DEBT} created creation issue issued disbursed disbursement", _WHEN),
        _names("created issued date datetime timestamp dateissued"),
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
_VERSION = {
    "revision": (),
    "recorded_at": (_names("recorded", _WHEN),),
}
_TYPE = (_names(f"{_DEBT} trans entry", "type"), _names("type kind"))
_LEDGER_SPELLINGS = {
    **_SPELLINGS,
    "user_id": (*_SPELLINGS["user_id"], _names("name")),
    "transaction_id": (*_SPELLINGS["transaction_id"], _names("no number")),
    "settled_at": (*_SPELLINGS["settled_at"], _names("clearing lastpayment fullypaidon", _WHEN)),
    "amount": (*_SPELLINGS["amount"], _names("original", _AMOUNT), _names("debit debitamount")),
    "balance": (
        _names("open remaining outstanding unpaid", f"{_AMOUNT} balance")
        | _names("amount balance", "remaining outstanding"),
        _names("balancedue outstanding remaining amountdue dueamount"),
    ),
    "amount_paid": (
        _names("paid repaid", _AMOUNT) | _names("amount total", "paid repaid received"),
        _names("payment received", _AMOUNT) | _names("payments received"),
    ),
    "amount_credited": (_names("creditedamount credited credits creditsapplied"),),
    "amount_written_off": (_names("writtenoff writeoff", _AMOUNT),),
    "status": (_names(_DEBT, "status"), _names("state")),
    "payment_status": (_names("paymentstate paidstatus"),),
    "paid": (_names("ispaid fullypaid"),),
    "void": (
        _names("voided cancelled canceled deleted")
        | _names("is", "void voided cancelled canceled deleted"),
    ),
    "written_off": (_names("iswrittenoff writeoff"),),
    "side": (_names("dc drcr debitcredit debitcreditind debitcreditindicator"),),
    "terms": (_names("paymentterms termdays termsdays netdays"),),
    "type": _TYPE,
    "applies_to": (
        _names("appliedto appliestodocno", "") | _names("appliesto appliedto", "invoice"),
    ),
    "reverses": (),
    "clearing_id": (_names("clearing", "document doc"),),
    "instalment": (_names("instalment installment", _ID) | _names("installment"),),
    "loan_id": (_names("loan", _ID),),
    "voided_at": (_names("voided void cancelled canceled", _WHEN),),
    "written_off_at": (_names("writtenoff writeoff", _WHEN),),
    "disputed_at": (_names("disputed dispute", _WHEN),),
    "credit": (_names("creditamount"),),
    **_VERSION,
}
# An unused header with one of these in it may be a column that seems to be absent.
_HINTS = {
    "due_at": "due|matur|terms|^term$|termdays|tenor|deadline|venc|echeance|fallig",
    "settled_at": "settle|paid|repa[yi]|clear|paymentda|paydate|status|pagam|paiement|bezahl",
    "credit_limit": "limit",
    "currency": "currenc|ccy",
}
_TELLING = "void|cancel|revers|writ|credited|paid|balance|outstand|remain|status|disput"


@dataclass(frozen=True)
class Layout:
    """The columns of one kind of file."""

    spellings: Mapping[str, tuple[frozenset[str], ...]]
    required: tuple[str, ...]
    knows_systems: bool = False

    def system(self, headers: Sequence[str]) -> System:
        return system_of(headers) if self.knows_systems else System()

    def count_known(self, cells: Sequence[str], given: Mapping[str, str]) -> int:
        """How many columns `cells` would name as a header row."""
        keys, system = list(map(header_key, cells)), self.system(cells)
        return sum(bool(self._best(name, cells, keys, given, system)) for name in self.spellings)

    def locate(self, headers: Sequence[str], given: Mapping[str, str]) -> dict[str, int]:
        """The position of each column that the file has."""
        if unknown := given.keys() - self.spellings.keys():
            known = ", ".join(self.spellings)
            raise DuecastError(f"--column {min(unknown)} is not one of {known}")
        found, keys, system = {}, list(map(header_key, headers)), self.system(headers)
        for name in self.spellings:
            candidates = self._best(name, headers, keys, given, system)
            if len(candidates) > 1:
                raise either_could_be(name, [headers[index] for index in candidates])
            if candidates:
                found[name], keys[candidates[0]] = candidates[0], ""
            elif given.get(name):
                raise DuecastError(f"no header is {given[name]!r}. {_listed(headers)}")
        if missing := [name for name in self.required if name not in found]:
            raise DuecastError(
                f"found no column for {', '.join(missing)}. {_listed(headers)} "
                f"If the file has a row for each transaction, use --column {missing[0]}=HEADER"
            )
        return found

    def could_be(self, name: str, header: str) -> bool:
        return any(header_key(header) in tier for tier in ({key_of(name)}, *self.spellings[name]))

    def _best(
        self,
        name: str,
        headers: Sequence[str],
        keys: Sequence[str],
        given: Mapping[str, str],
        system: System,
    ) -> list[int]:
        if name in given:
            wanted = given[name].strip()
            exact = [i for i, header in enumerate(headers) if header == wanted]
            loose = [
                i for i, header in enumerate(headers) if key_of(header) == key_of(wanted) != ""
            ]
            return (exact or loose) if wanted else []
        tiers: Sequence[Collection[str]] = ({key_of(name)}, *self.spellings[name])
        if name in system.columns:
            tiers = [{header_key(header)} for header in system.columns[name]]
        taken = {key_of(header) for header in given.values()}
        for tier in tiers:
            matches = [i for i, key in enumerate(keys) if key in tier]
            if matches := [i for i in matches if key_of(headers[i]) not in taken]:
                return matches
        return []


LEDGER = Layout(_LEDGER_SPELLINGS, ("user_id", "created_at", "amount"), knows_systems=True)
REPAYMENTS = Layout(
    {
        "user_id": _SPELLINGS["user_id"],
        "paid_at": (
            _names("paid payment repayment received settled", _WHEN)
            | _names("date", "paid received"),
            _names("date datetime timestamp created")
            | _names("transaction txn created value", _WHEN),
        ),
        "amount": (
            _names("payment paid repayment received", _AMOUNT) | _names("amount", "paid received"),
            _names("amt total value"),
        ),
        "payment_id": (_names("payment repayment receipt", _ID), _names("id")),
        "transaction_id": (
            _names("invoice inv", _ID) | _names("invoice appliesto appliedto"),
            _names("loan", _ID),
        ),
        "kind": _TYPE,
        "currency": _SPELLINGS["currency"],
        "status": (_names("paymentstatus"),),
        "reverses": (),
        "due_at": (_names("newdue", _WHEN),),
        **_VERSION,
    },
    ("user_id", "paid_at", "amount"),
)
LABELLED_PAYMENTS = Layout(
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


def either_could_be(name: str, headers: Sequence[str]) -> DuecastError:
    return DuecastError(
        f"{' and '.join(map(repr, headers))} could each be {name}: "
        f"rename one, or choose with --column {name}=HEADER"
    )


def refuse_lookalikes(absent: Sequence[str], unused: Mapping[str, bool], states: bool) -> None:
    """Missing the column of payment dates would put every user in default, so ask first.

    `unused` says of each header that matched no column whether it has dates under it. With
    `states`, something else says which debts are paid.
    """
    for name, hint in _HINTS.items():
        suspects = [header for header in unused if re.search(hint, key_of(header))]
        if name == "settled_at" and states:
            suspects = [header for header in suspects if unused[header]]
        elif not suspects and name.endswith("_at"):
            suspects = [header for header, has_dates in unused.items() if has_dates]
        if name in absent and suspects:
            only_if = ", if no debt has been paid," if name == "settled_at" and not states else ""
            raise DuecastError(
                f"found no column for {name}, but it may be {' or '.join(map(repr, suspects))}: "
                f"name it with --column {name}=HEADER or{only_if} say there is none with "
                f"--column {name}="
            )


def telling_headers(unused: Iterable[str]) -> list[str]:
    """Those that sound as if they bear on what is owed."""
    return [header for header in unused if re.search(_TELLING, key_of(header))]


def _listed(headers: Sequence[str]) -> str:
    return f"The headers are {', '.join(repr(header[:40]) for header in headers[:40] if header)}."
