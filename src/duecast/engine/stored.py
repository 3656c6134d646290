"""The stored form of accounts and their chunks: a format number, then MessagePack."""

from collections.abc import Mapping

from msgspec import msgpack

from duecast.core.account import Account, Record
from duecast.core.log import Archive, Chunk
from duecast.errors import DuecastError, UnavailableError

ACCOUNT_FORMAT = 1

_encode = msgpack.Encoder().encode
_decode_record = msgpack.Decoder(Record).decode
_decode_chunk = msgpack.Decoder(Chunk).decode
_HEADER = bytes([ACCOUNT_FORMAT])


def to_stored(value: Record | Chunk) -> bytes:
    return _HEADER + _encode(value)


def record_from(stored: bytes) -> Record:
    return _decode_record(_body(stored))


def archive_from(account: Account, stored: Mapping[bytes, bytes]) -> Archive:
    """The account's archive, from its stored chunks and those that are not saved yet."""
    chunks = []
    for chunk_id in account.record.chunk_ids:
        if chunk_id in account.new_chunks:
            chunks.append(account.new_chunks[chunk_id])
        elif chunk_id in stored:
            chunks.append(_decode_chunk(_body(stored[chunk_id])))
        else:  # as when the user was erased a moment ago: a fresh look will tell
            raise UnavailableError(f"the store lacks archived events of user {account.user_id!r}")
    return Archive(account.user_id, chunks)


def _body(stored: bytes) -> bytes:
    if stored[0] != ACCOUNT_FORMAT:
        raise DuecastError(
            f"an account is stored in format {stored[0]}: upgrade duecast to read it"
        )
    return stored[1:]
