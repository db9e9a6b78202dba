# SPDX-License-Identifier: GPL-2.0
"""Sphinx headers, and a hop's step for a header and for a setup cell."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .layers import FLAG_CIRCUIT, CellType, Chdr, Role, Setup, Slot, chdr
from .primitives import Random, dh, encipher, kdf, last_plaintext, require, seal, split, stream, unseal
from .segment import add_fs, make_fs

BETA_SIZE, SLOT_SIZE = 336, 48


class Hop(NamedTuple):
    """What a source needs to know of a node."""

    node_id: bytes
    key_id: int
    onion_key: bytes


class HopKeys(NamedTuple):
    blind: bytes
    header_key: bytes
    payload_key: bytes
    fs_key: bytes
    s: bytes
    tag: bytes


def derive(shared: bytes, alpha: bytes, onion_key: bytes) -> HopKeys:
    return HopKeys(*split(kdf(b"hornet-v1 sphinx", shared, alpha + onion_key, 112), 32, 16, 16, 16, 16, 16))


def make_slots(hops: Sequence[Hop], expiry: int, source: bytes | None, random: Random = os.urandom,
               flags: int = 0, role: Role = Role.DELIVER) -> list[Slot]:
    """The slots of a forward path that ends in that role or, given the node id of the source, a backward path's."""
    slots = [Slot(next_node=hop.node_id, expiry=expiry, next_key_id=hop.key_id, flags=flags) for hop in hops[1:]]
    last = Slot(next_node=source or random(16), expiry=expiry, next_key_id=int.from_bytes(random(4)),
                role=Role.RELAY if source else role, next_gamma=random(16), flags=flags)
    return [*slots, last]


class Header(NamedTuple):
    """start is the first hop's CHDR and header. The last hop opens its beta to innermost, and makes end of it."""

    start: bytes
    innermost: bytes
    end: bytes
    keys: list[HopKeys]


def make_header(hops: Sequence[Hop], slots: Sequence[Slot], scalar: bytes, random: Random = os.urandom,
                kind: CellType = CellType.SETUP) -> Header:
    keys: list[HopKeys] = []
    alphas = [dh(scalar)]
    for hop in hops:
        shared = dh(scalar, hop.onion_key)
        for earlier in keys:
            shared = dh(earlier.blind, shared)
        keys.append(derive(shared, alphas[-1], hop.onion_key))
        alphas.append(dh(keys[-1].blind, alphas[-1]))

    plain = innermost = last_plaintext([key.header_key for key in keys], bytes(slots[-1]), BETA_SIZE, random)
    for index in reversed(range(len(hops))):
        beta, gamma = seal(keys[index].header_key, chdr(kind, hops[index].key_id), plain)
        if index:
            plain = bytes(slots[index - 1])[:-16] + gamma + beta[: BETA_SIZE - SLOT_SIZE]
    start = chdr(kind, hops[0].key_id) + alphas[0] + gamma + beta
    return Header(start, innermost, _next_start(kind, keys[-1], alphas[-1], innermost), keys)


def _next_start(kind: CellType, keys: HopKeys, next_alpha: bytes, plain: bytes) -> bytes:
    slot = Slot(plain[:SLOT_SIZE])
    beta = plain[SLOT_SIZE:] + stream(keys.header_key)[BETA_SIZE:]
    return chdr(kind, slot.next_key_id) + next_alpha + bytes(slot.next_gamma) + beta


class HeaderStep:
    """All of the step that needs no clock and no memory: check the slot, then ask for what leaves."""

    def __init__(self, secret: bytes, cell: bytes, kind: CellType) -> None:
        layer = Chdr(cell)
        require(layer.version == 1 and layer.type == kind and not layer.zero, "bad CHDR")
        self._kind, self._alpha = kind, layer.alpha
        self.keys = derive(dh(secret, layer.alpha), layer.alpha, dh(secret))
        self.plain = unseal(self.keys.header_key, cell[:8], layer.beta, layer.gamma)
        self.slot = Slot(self.plain[:SLOT_SIZE])
        require(not any(self.slot.zero), "bad slot")

    def next_start(self) -> bytes:
        return _next_start(self._kind, self.keys, dh(self.keys.blind, self._alpha), self.plain)


class SetupStep(HeaderStep):
    def __init__(self, secret: bytes, cell: bytes) -> None:
        super().__init__(secret, cell, CellType.SETUP)
        self.setup = Setup(cell[8:])
        require(self.slot.flags in (0, FLAG_CIRCUIT) and self.slot.role in list(Role), "bad action")

    def cell(self, sv: bytes, number: int) -> bytes:
        """The cell that leaves, with an FS for that neighbour or session."""
        fs = make_fs(sv, self.keys.s, number, self.slot.expiry, self.slot.role, self.slot.flags)
        return (
            self.next_start()
            + add_fs(self.keys.fs_key, fs, self.setup.fs_payload)
            + encipher(self.keys.payload_key, self.setup.sphinx_payload)
        )
