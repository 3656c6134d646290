"""The three ways things go wrong, told apart by what the caller should do next."""


class DuecastError(Exception):
    """Something a person can fix. Commands print the message and exit non-zero."""


class InvalidEventError(DuecastError):
    """The record will never be valid: dead-letter it and go on."""


class ConflictError(InvalidEventError):
    """Its id and revision are taken, so only a higher revision can say what it says."""


class UnavailableError(DuecastError):
    """A server did not answer: retry later and commit nothing."""
