"""Extra fields are welcome, unless ignoring one would change what its record means."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from duecast.errors import InvalidEventError
from duecast.schemas import AMENDMENTS, REPAYMENTS, TRANSACTIONS, schema_of

_DEBT = "(transaction|txn?|invoice|debt|loan)(id|no|number|ref)?"
_DUE = "(new|payment)?(due|maturity)(at|on|date|time)?|(payment)?terms(days)?"
_AMOUNT = "(paid|(re)?payment|settled|total)?(amount|amt|sum|total|value)(paid|cents|minor)?"
# For each optional field, the names that another system may give it.
_OTHER_NAMES = {
    TRANSACTIONS: {"due_at": _DUE, "credit_limit": "(credit)?(limit|line)"},
    REPAYMENTS: {"amount": _AMOUNT, "transaction_id": _DEBT, "currency": "ccy|currency(code)?"},
    AMENDMENTS: {"amount": f"{_AMOUNT}|(new|credit)?limit|disputedamount"},
}
_KIND = re.compile("(event|payment|repayment|document|transaction)?(type|kind|status|state)|op")
_NEVER_HAPPENED = "void(ed)?|cancell?ed|deleted?|draft|failed|declined|bounced|returned"
_NO_PAYMENT = re.compile(
    f"{_NEVER_HAPPENED}|credit(note|memo)|writ(e|ten)off|revers(al|ed)|refund(ed)?|chargeback"
)
_NO_DEBT = re.compile(f"{_NEVER_HAPPENED}|credit(note|memo)|refund|reversal")
_FLAG = re.compile(f"(is)?({_NEVER_HAPPENED})")


def refuse_lookalikes(topic: str, record: Mapping[str, Any]) -> None:
    """`record` is all that was written, under the writer's own names."""
    for name, field in _suspects(topic, tuple(record)):
        if (value := record[name]) is None:
            continue
        said = _plain(str(value)[:100])
        if field == "void":
            is_wrong = said in ("true", "1", "yes") and not record.get("void")
        elif field == "kind":
            means_else = (_NO_PAYMENT if topic == REPAYMENTS else _NO_DEBT).fullmatch(said)
            is_deletion = said == "d" and _plain(name) == "op"
            is_told = record.get("void") or record.get("kind") not in (None, "payment")
            is_wrong = bool(means_else or is_deletion) and not is_told
            field = "kind or void" if topic == REPAYMENTS else "void"
        else:
            is_wrong = record.get(field) in (None, "")
        if is_wrong:
            raise InvalidEventError(
                f"{name[:100]!r} is not read, and without it the record would mean something "
                f"else: say it with {field}"
            )


@lru_cache(256)
def _suspects(topic: str, names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each extra field that may stand for one of ours, with that one."""
    if topic not in _OTHER_NAMES:
        return []
    ours = [field["name"] for field in schema_of(topic)["fields"]]
    patterns = {_plain(field): field for field in ours} | {_FLAG.pattern: "void"}
    patterns |= {pattern: field for field, pattern in _OTHER_NAMES[topic].items()}
    patterns.pop("kind", None)
    patterns |= {} if topic == AMENDMENTS else {_KIND.pattern: "kind"}
    return [
        (name, field)
        for name in names
        for pattern, field in patterns.items()
        if name not in ours and re.fullmatch(pattern, _plain(name))
    ]


def _plain(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())
