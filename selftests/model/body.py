# SPDX-License-Identifier: GPL-2.0
"""Bodies, and the messages that are cut into them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from .layers import AHDR_SIZE, BODY_SIZE, DATA_CHDR, DATA_SIZE, NOTE_SIZE, Body, BodyType
from .primitives import Refused, decipher, encipher, require, undo_layers

MAX_MESSAGE, WINDOW = 65507, 8128
LENGTHS: dict[int, list[int]] = {BodyType.PATH: [AHDR_SIZE], BodyType.ACK: [4], BodyType.CLOSE: [8]}
HIDDEN_LENGTHS = LENGTHS | {BodyType.PATH: [0], BodyType.ACK: [4, 4 + NOTE_SIZE]}


class Damaged(Refused):
    """A body that was changed on its way."""


def make_body(seq: int, kind: int, data: bytes = b"", index: int = 0, count: int = 0, flags: int = 0) -> Body:
    return Body(seq=seq, type=kind, flags=flags, len=len(data), frag_index=index, frag_count=count, data=data)


def cut(seq: int, message: bytes, size: int = DATA_SIZE) -> list[Body]:
    pieces = [message[at : at + size] for at in range(0, len(message), size)] or [b""]
    return [make_body(seq + index, BodyType.DATA, piece, index, len(pieces)) for index, piece in enumerate(pieces)]


def content(body: Body) -> bytes:
    return bytes(body.data[: body.len])


def open_body(key: bytes, sealed: bytes) -> Body:
    """A hidden session's are shorter."""
    body, size = Body(decipher(key, sealed).ljust(BODY_SIZE, b"\0")), len(sealed) - 32
    lengths = LENGTHS if size == DATA_SIZE else HIDDEN_LENGTHS
    if any(body.zero):
        raise Damaged
    require(not body.flags and BodyType.PADDING <= body.type <= BodyType.CLOSE, "bad head")
    return checked(body, size, lengths)


def checked(body: Body, size: int, lengths: Mapping[int, list[int]]) -> Body:
    """The rules on `len` and the fragment fields, where a full body has `size` bytes."""
    require(body.len <= size, "bad head")
    if body.type != BodyType.DATA:
        require(not body.frag_index and not body.frag_count, "bad head")
        require(body.len in lengths.get(body.type, [body.len]), "bad length")
    elif body.frag_index + 1 == body.frag_count:
        require((body.len or not body.frag_index) and body.frag_index * size + body.len <= MAX_MESSAGE, "bad end")
    else:
        require(body.frag_index < body.frag_count and body.len == size, "bad fragment")
    return body


class Reassembly:
    """For the bodies that a replay window has let through."""

    def __init__(self) -> None:
        self._partial: dict[tuple[int, int], dict[int, bytes]] = {}

    def add(self, body: Body) -> bytes | None:
        name = body.seq - body.frag_index, body.frag_count
        pieces = self._partial.setdefault(name, {})
        pieces[body.frag_index] = content(body)
        if len(pieces) < body.frag_count:
            return None
        del self._partial[name]
        return b"".join(pieces[index] for index in range(body.frag_count))


@dataclass
class Session:
    """One end's keys. Only a source has layers, and a destination has no AHDR until a path body brings it."""

    data_size: ClassVar[int] = DATA_SIZE

    first_hop: bytes
    expiry: int
    tx_key: bytes
    rx_key: bytes
    ahdr: bytes = b""
    backward_ahdr: bytes = b""
    tx_layers: Sequence[bytes] = ()
    rx_layers: Sequence[bytes] = ()
    damaged: int = 0

    def cell(self, body: Body) -> bytes:
        return DATA_CHDR + self.ahdr + undo_layers(self.tx_layers, encipher(self.tx_key, bytes(body)))

    def _open(self, cell: bytes) -> Body:
        return open_body(self.rx_key, undo_layers(self.rx_layers, cell[8 + AHDR_SIZE :]))

    def open(self, cell: bytes) -> Body:
        """Read a cell on which this end has done its own step."""
        try:
            return self._open(cell)
        except Damaged:
            self.damaged += 1
            raise
