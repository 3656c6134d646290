"""Kick-start scores: where a newcomer starts, by the cohort that their attributes name."""

from collections.abc import Mapping, Sequence
from typing import Annotated
from unicodedata import normalize

from msgspec import DecodeError, Meta, Struct, json

from duecast.errors import DuecastError

PRIORS_FORMAT = 1
LOWEST_PRIOR, HIGHEST_PRIOR = 400, 600


class Cohort(Struct, forbid_unknown_fields=True):
    values: tuple[str, ...]  # one for each attribute
    users: int
    mean_delay_days: float
    score: Annotated[int, Meta(ge=LOWEST_PRIOR, le=HIGHEST_PRIOR)]


class _Header(Struct):
    format: int


class _File(_Header, forbid_unknown_fields=True):
    attributes: Annotated[list[str], Meta(min_length=1)]
    cohorts: list[Cohort]


def cohort_key(values: Sequence[str]) -> tuple[str, ...]:
    """Case, padding and the encoding of letters make no difference."""
    return tuple(normalize("NFKC", value).strip().casefold() for value in values)


class Priors:
    def __init__(self, attributes: Sequence[str], cohorts: Sequence[Cohort]) -> None:
        self.attributes, self.cohorts = list(attributes), list(cohorts)
        self._scores = {cohort_key(cohort.values): cohort.score for cohort in cohorts}
        if len(self._scores) < len(cohorts):
            raise DuecastError("a cohort is listed twice")
        if any(len(key) != len(attributes) or not all(key) for key in self._scores):
            raise DuecastError("each cohort needs one value for each attribute")

    def score(self, attributes: Mapping[str, str]) -> int | None:
        """None if a value is missing, or the values name no cohort."""
        return self._scores.get(cohort_key([attributes.get(name, "") for name in self.attributes]))

    def to_json(self) -> bytes:
        return json.format(json.encode(_File(PRIORS_FORMAT, self.attributes, self.cohorts))) + b"\n"

    @classmethod
    def from_json(cls, text: str) -> Priors:
        try:
            if (found := json.decode(text, type=_Header).format) != PRIORS_FORMAT:
                raise DuecastError(f"it has format {found}: upgrade duecast to read it")
            file = json.decode(text, type=_File)
        except DecodeError as error:
            raise DuecastError(f"it is not what `duecast kickstart` writes ({error})") from None
        return cls(file.attributes, file.cohorts)
