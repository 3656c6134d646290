"""The stored form of accounts and their chunks: a format number, then MessagePack.

An account is its record and, under a version of its own, its fold. A fold of any other version is
dropped and made again from the events, so new rules and running sums need no migration.
"""

from msgspec import Raw, msgpack

from duecast.core.archive import Chunk
from duecast.core.record import AccountRecord, Fold
from duecast.errors import DuecastError
from duecast.state import format1

ACCOUNT_FORMAT = 2
FOLD_VERSION = 4

_HEADER = bytes([ACCOUNT_FORMAT])
_encode = msgpack.Encoder().encode
_decode_account = msgpack.Decoder(tuple[AccountRecord, int, Raw]).decode
_decode_fold = msgpack.Decoder(Fold).decode
_decode_chunk = msgpack.Decoder(Chunk).decode


def encode_account(record: AccountRecord, fold: Fold) -> bytes:
    return _HEADER + _encode((record, FOLD_VERSION, fold))


def encode_erasure(at_us: int) -> bytes:
    return encode_account(AccountRecord(erased_at_us=at_us), Fold())


def encode_chunk(chunk: Chunk) -> bytes:
    return _HEADER + _encode(chunk)


def decode_account(stored: bytes) -> tuple[AccountRecord, Fold | None]:
    """The fold is None where it must be made again."""
    if _format_of(stored) == 1:
        return format1.decode_record(stored[1:]), None
    record, fold_version, fold = _decode_account(stored[1:])
    return record, _decode_fold(fold) if fold_version == FOLD_VERSION else None


def decode_chunk(stored: bytes) -> Chunk:
    return (format1.decode_chunk if _format_of(stored) == 1 else _decode_chunk)(stored[1:])


def _format_of(stored: bytes) -> int:
    if not 1 <= stored[0] <= ACCOUNT_FORMAT:
        raise DuecastError(
            f"an account is stored in format {stored[0]}: upgrade duecast to read it"
        )
    return stored[0]
