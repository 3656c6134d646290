"""Reads vocabulary.toml: the words for statuses and document types, and known systems' headers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Literal

from msgspec import Struct, toml

RepeatedIds = Literal["add", "once"]
# As in "Date (UTC)", "Amount (EUR)" or "Due (dd/mm/yyyy)".
_UNIT = re.compile(r"\s*[(\[](?:[A-Z]{3}|[$€£]|(?i:[dmy]{2,4}[-./]?){3})[)\]]\s*$")


class System(Struct, forbid_unknown_fields=True):
    name: str = ""
    marks: list[str] = []
    repeated_ids: RepeatedIds | None = None
    columns: dict[str, list[str]] = {}
    statuses: dict[str, str] = {}  # for each meaning, its words
    types: dict[str, str] = {}


class Vocabulary(Struct, forbid_unknown_fields=True):
    statuses: dict[str, str]
    types: dict[str, str]
    systems: list[System]


VOCABULARY = toml.decode(
    (files("duecast.ledger") / "vocabulary.toml").read_bytes(), type=Vocabulary
)


def key_of(text: str) -> str:
    """What is left without case, accents, spaces and punctuation."""
    plain = unicodedata.normalize("NFKD", text).casefold().replace("#", "no")
    return "".join(filter(str.isalnum, plain))


def header_key(header: str) -> str:
    return key_of(_UNIT.sub("", header))


def system_of(headers: Sequence[str]) -> System:
    """One with no name if the headers are no known system's."""
    keys = set(map(key_of, headers))
    known = (each for each in VOCABULARY.systems if keys.issuperset(map(key_of, each.marks)))
    return next(known, System())


def meanings_of(*tables: Mapping[str, str]) -> dict[str, str]:
    """By each word's key. A later table overrules an earlier one."""
    return {
        key_of(word): meaning
        for table in tables
        for meaning, words in table.items()
        for word in words.split(",")
    }
