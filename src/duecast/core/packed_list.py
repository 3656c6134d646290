"""A growing list of MessagePack values in one buffer: small in memory, and saved by one copy."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, msgpack

encode = msgpack.Encoder().encode
_ARRAY_HEADER = b"\xdd"  # MessagePack's, before a length of four bytes


class PackedList(Struct, array_like=True, gc=False):
    count: int = 0
    packed: bytearray = bytearray()

    @classmethod
    def of(cls, values: Iterable[object]) -> Self:
        packed = [encode(value) for value in values]
        return cls(len(packed), bytearray().join(packed))

    def append(self, value: object) -> None:
        self.count += 1
        self.packed += encode(value)

    def as_array(self) -> bytes:
        return _ARRAY_HEADER + self.count.to_bytes(4) + self.packed
