"""Values too large for one write to Cassandra. Their cell says where their pieces are."""

from msgspec import Struct, msgpack

LARGEST_CELL_BYTES, PIECE_BYTES = 4 << 20, 1 << 20
_MARK = b"\0pieces"  # no stored format has this number

SAVE_PIECE = (
    "INSERT INTO pieces (user_id, name, stamp, place, piece) VALUES (?, ?, ?, ?, ?) "
    "USING TIMESTAMP ?"
)
LOAD_PIECE = "SELECT piece FROM pieces WHERE user_id = ? AND name = ? AND stamp = ? AND place = ?"
DROP_OLDER = "DELETE FROM pieces USING TIMESTAMP ? WHERE user_id = ? AND name = ? AND stamp < ?"


class Pieces(Struct, array_like=True):
    name: bytes  # a chunk's id, or empty for the account
    stamp: int  # of the save, so that no other save's pieces can mix with them
    count: int


def split(value: bytes) -> list[bytes]:
    return [value[start : start + PIECE_BYTES] for start in range(0, len(value), PIECE_BYTES)]


def cell_for(value: bytes, name: bytes, stamp: int) -> bytes:
    if len(value) <= LARGEST_CELL_BYTES:
        return value
    return _MARK + msgpack.encode(Pieces(name, stamp, -(-len(value) // PIECE_BYTES)))


def pieces_of(cell: bytes) -> Pieces | None:
    return msgpack.decode(cell[len(_MARK) :], type=Pieces) if cell.startswith(_MARK) else None
