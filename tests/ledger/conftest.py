import pytest

from duecast.errors import DuecastError
from duecast.ledger.read import LedgerOptions, read_ledger


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    """Read text, bytes or a path. What the reader reports goes to `notes`."""

    def read(content, reader=read_ledger, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "ledger [1].csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path, LedgerOptions(report=notes.append, **options))

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(DuecastError) as caught:
            read(content, **options)
        return str(caught.value)

    return refusal
