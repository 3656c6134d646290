"""A growing list of MessagePack values in one buffer: small in memory, and saved by one copy."""

from collections.abc import Iterable
from typing import Self

from msgspec import Raw, Struct, msgpack

encode = msgpack.Encoder().encode
_decode_array = msgpack.Decoder(list[Raw]).decode
_ARRAY_HEADER = b"\xdd"  # MessagePack's, before a length of four bytes


class Rows(Struct, array_like=True, gc=False):
    count: int = 0
    packed: bytearray = bytearray()

    @classmethod
    def of(cls, values: Iterable[object]) -> Self:
        rows = [encode(value) for value in values]
        return cls(len(rows), bytearray().join(rows))

    def append(self, value: object) -> None:
        self.count += 1
        self.packed += encode(value)

    def split(self) -> list[Raw]:
        """Each value, not yet decoded."""
        return _decode_array(_ARRAY_HEADER + self.count.to_bytes(4) + self.packed)
