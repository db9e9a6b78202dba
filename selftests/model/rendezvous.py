# SPDX-License-Identifier: GPL-2.0
"""What passes through a rendezvous point: nested cells, introductions, hidden sessions and joined circuits."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from .ahdr import DataStep, data_step
from .body import Damaged, Session, open_body
from .circuit import BACKWARD, FORWARD, Layer, StreamEnd
from .layers import (
    AHDR_SIZE,
    BODY_SIZE,
    DATA_CHDR,
    INNER_DATA_SIZE,
    INNER_SIZE,
    MESSAGE_SIZE,
    Body,
    Greeting,
    Introduction,
    Nested,
    Note,
    Role,
    Welcome,
)
from .noise import Handshake
from .primitives import Random, encipher, kdf, require, sha256, split, undo_layers

NO_HANDLE, MAX_BITS, NOISE1_SIZE = bytes(16), 22, 648


def gamma_of(ahdr: bytes) -> bytes:
    return ahdr[32:48]


def unnest(cell: bytes, random: Random = os.urandom) -> bytes:
    """The cell inside one on which a point has taken its step."""
    nested = Nested(cell[8 + AHDR_SIZE :])
    if any(nested.zero):
        raise Damaged
    return cell[:8] + bytes(nested.ahdr + nested.inner) + random(BODY_SIZE - INNER_SIZE)


def point_step(svs: Sequence[bytes], cell: bytes, random: Random = os.urandom) -> DataStep:
    """Both of a point's steps. The result is the second's."""
    outer = data_step(svs, cell)
    require(outer.segment.role == Role.RENDEZVOUS, "not for a point")
    inner = data_step(svs, unnest(outer.cell, random))
    require(inner.segment.role != Role.RENDEZVOUS, "a second re-entry")
    return inner


class Tunnel(NamedTuple):
    """As its owner has it."""

    first_hop: bytes
    expiry: int
    ahdr: bytes
    inner_ahdr: bytes
    tx_layers: Sequence[bytes]
    rx_layers: Sequence[bytes]

    def cell(self, far: bytes, inner: bytes) -> bytes:
        """To the owner of the inner AHDR far."""
        return DATA_CHDR + self.ahdr + undo_layers(self.tx_layers, bytes(Nested(ahdr=far, inner=inner)))

    def open(self, cell: bytes) -> list[bytes]:
        """The message and the handle, of a cell on which the owner has done its own step."""
        return split(undo_layers(self.rx_layers, cell[8 + AHDR_SIZE :])[:INNER_SIZE], MESSAGE_SIZE)


class HiddenKeys(NamedTuple):
    tx_key: bytes
    tx_handle: bytes
    rx_key: bytes
    rx_handle: bytes

    def mirrored(self) -> "HiddenKeys":
        """The other end's."""
        return HiddenKeys(*self[2:], *self[:2])


@dataclass(init=False)
class HiddenSession(Session):
    """far is the other end's inner AHDR."""

    data_size: ClassVar[int] = INNER_DATA_SIZE

    def __init__(self, tunnel: Tunnel, far: bytes, keys: HiddenKeys, expiry: int) -> None:
        super().__init__(tunnel.first_hop, expiry, keys.tx_key, keys.rx_key, tunnel.ahdr)
        self.tunnel, self.far, self.keys = tunnel, far, keys

    def inner(self, body: Body) -> bytes:
        return encipher(self.tx_key, bytes(body)[:MESSAGE_SIZE]) + self.keys.tx_handle

    def cell(self, body: Body) -> bytes:
        return self.tunnel.cell(self.far, self.inner(body))

    def _open(self, cell: bytes) -> Body:
        message, handle = self.tunnel.open(cell)
        require(handle == self.keys.rx_handle, "another handle")
        return open_body(self.rx_key, message)


def work_done(gamma: bytes, message: bytes) -> int:
    """The zero bits that an introduction's solution gives."""
    return 256 - int.from_bytes(sha256(gamma + message[:32] + message[NOISE1_SIZE:MESSAGE_SIZE])).bit_length()


def solve(gamma: bytes, noise1: bytes, bits: range) -> bytes:
    """The message, with the first solution whose work lies in that range."""
    messages = (noise1 + solution.to_bytes(8) for solution in itertools.count())
    return next(message for message in messages if work_done(gamma, message) in bits)


def prologue(identity: bytes, note: Note) -> bytes:
    return b"hornet-v1 rendezvous" + identity + bytes(note.ahdr)


def hidden_keys(noise: Handshake, cookie: bytes) -> HiddenKeys:
    keys = HiddenKeys(*(part for key in noise.split() for part in split(kdf(b"hornet-v1 hidden", key, cookie, 32), 16)))
    return keys if noise.initiator else keys.mirrored()


class Visit:
    """A client's side of an introduction. Send inner to the note's AHDR, and give the answer to finish()."""

    def __init__(self, identity: bytes, note: Note, introduction: Introduction, random: Random = os.urandom) -> None:
        require(note.bits <= MAX_BITS, "too much work")
        self.introduction = introduction
        self.noise = Handshake("NK", prologue(identity, note), random(32), remote=note.noise_key)
        noise1 = self.noise.write(bytes(introduction))
        self.inner = solve(gamma_of(note.ahdr), noise1, range(note.bits, 257)) + NO_HANDLE

    def finish(self, message: bytes) -> tuple[Welcome, HiddenKeys]:
        return Welcome(self.noise.read(message)), hidden_keys(self.noise, self.introduction.cookie)


class Reception:
    """A service's side of an introduction."""

    def __init__(self, identity: bytes, note: Note, secret: bytes, message: bytes, random: Random = os.urandom) -> None:
        require(work_done(gamma_of(note.ahdr), message) >= note.bits, "too little work")
        self.noise = Handshake("NK", prologue(identity, note), random(32), secret)
        self.introduction = Introduction(self.noise.read(message[:NOISE1_SIZE]))

    def answer(self, welcome: Welcome) -> tuple[bytes, HiddenKeys]:
        """The inner body for the client's AHDR."""
        return self.noise.write(bytes(welcome)) + NO_HANDLE, hidden_keys(self.noise, self.introduction.cookie)


class JoinedEnd(StreamEnd):
    """Either end of a stream through a point. Each is the source of its circuit, and sends its greeting first."""

    def __init__(self, client: bool, tx_key: bytes, rx_key: bytes, circuit_keys: Sequence[bytes]) -> None:
        super().__init__(client, tx_key, rx_key, circuit_keys)
        self.owns_layers = True

    def greeting(self, cookie: bytes) -> bytes:
        return self.wrap(bytes(Greeting(cookie=cookie)))


def read_greeting(layer: Layer, body: bytes) -> bytes:
    """The cookie in the first body that reaches a point."""
    greeting = Greeting(layer.apply(FORWARD, body))
    if any(greeting.zero):
        raise Damaged
    return bytes(greeting.cookie)


def cross(leaves: Layer, enters: Layer, body: bytes) -> bytes:
    """What a point makes of a later body, given its layers on the two circuits."""
    return enters.apply(BACKWARD, leaves.apply(FORWARD, body))
