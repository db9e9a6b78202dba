# SPDX-License-Identifier: GPL-2.0
"""The other end of a bare node's Core flows. It has no relays, so most headers are random bytes."""

import os
import socket
import struct
from typing import Any, NamedTuple

import hornet
from lab import ends
from lab.bare import Bare, Neighbour
from model.layers import BodyType, CellType, Role, Slot, chdr
from model.primitives import decipher, encipher
from model.sphinx import make_header

from lib import ktap

PREFIX_SIZE, PAYLOAD_SIZE, OUT_SIZE, BACK_SIZE = 392, 976, 500, 944
HEAD = struct.Struct("!QBBHHH")


class Body(NamedTuple):
    seq: int
    type: int
    data: bytes = b""
    flags: int = 0
    fragment: tuple[int, int] = (0, 0)

    def pack(self, size: int) -> bytes:
        return HEAD.pack(self.seq, self.type, self.flags, len(self.data), *self.fragment) + self.data.ljust(size, b"\0")

    @classmethod
    def unpack(cls, raw: bytes) -> "Body":
        seq, kind, flags, length, index, count = HEAD.unpack_from(raw)
        return cls(seq, kind, raw[HEAD.size :][:length], flags, (index, count))


def message(seq: int, data: bytes, flags: int = 0) -> Body:
    return Body(seq, BodyType.DATA, data, flags, (0, 1))


def random_prefix(kind: CellType = CellType.CORE) -> bytes:
    """For an onion key that no bare node has."""
    return chdr(kind, 1 << 31) + os.urandom(PREFIX_SIZE - 8)


class Step(NamedTuple):
    """A header with one slot, what the node makes of it as a relay, and its payload key."""

    before: bytes
    after: bytes
    key: bytes


def step(node: Bare, next_node: bytes = bytes(16), **fields: Any) -> Step:
    slot = Slot(**{"next_node": next_node, "expiry": node.expiry(), "next_key_id": 1, "next_gamma": os.urandom(16),
                   **fields})
    header = make_header([node.hop], [slot], os.urandom(32), kind=CellType.CORE)
    return Step(header.start, header.end, header.keys[0].payload_key)


def relayed(node: Bare, to: Neighbour, **fields: Any) -> bytes:
    return step(node, to.node_id, **fields).before + os.urandom(PAYLOAD_SIZE)


class Source:
    """A flow to a bare destination."""

    def __init__(self, node: Bare, link: Neighbour, port: int = ends.PORT) -> None:
        self.node, self.link, self.port, self.token = node, link, port, os.urandom(16)
        self.seq = -1
        self.blocks: list[bytes] = []

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def block(self, kind: CellType = CellType.CORE) -> bytes:
        self.blocks.append(self.link.node_id + random_prefix(kind) + os.urandom(16))
        return self.blocks[-1]

    def cell(self, body: Body, block: bytes = b"", socket_type: int = 2, zero: int = 0) -> bytes:
        header = step(self.node, role=Role.DELIVER)
        address = self.token + struct.pack("!HBB", self.port, socket_type, zero)
        return header.before + decipher(header.key, bytes(16) + (block or self.block()) + address + body.pack(OUT_SIZE))

    def send(self, data: bytes) -> None:
        self.link.send(self.cell(message(self.next_seq(), data)))

    def send_blocks(self) -> None:
        first = self.block()
        self.link.send(self.cell(Body(self.next_seq(), BodyType.BLOCKS, self.block()), first))

    def open(self, cell: bytes) -> Body:
        """It must be on a block that has not been used."""
        [block] = [block for block in self.blocks if block[16:-16] == cell[:PREFIX_SIZE]]
        self.blocks.remove(block)
        payload = decipher(block[-16:], cell[PREFIX_SIZE:])
        ktap.equal(payload[:16], bytes(16))
        return Body.unpack(payload[16:])

    def receive(self) -> Body:
        return self.open(self.link.receive())


class Destination:
    """In place of hornetd and the network, for a socket on a bare node."""

    def __init__(self, node: Bare, link: Neighbour) -> None:
        self.node, self.link = node, link
        self.events = node.netlink("requests")
        self.sock = ktap.use(node.host.socket())
        self.sock.set_paths(hornet.HORNET_PATHS_PACKET)
        self.sock.connect((hornet.format_identity(os.urandom(32)), ends.PORT))
        self.request = node.event(self.events, "flow-request-ntf")
        self.headers: dict[bytes, bytes] = {}
        self.ways_back: dict[bytes, tuple[bytes, bytes]] = {}
        self.blocks: list[bytes] = []
        self.seq = 5 << 32

    def header(self, **changes: Any) -> dict[str, Any]:
        prefix, key = random_prefix(), os.urandom(16)
        self.headers[prefix] = key
        return {"flow": self.request["flow"], "expiry": self.node.expiry(), "first_hop": self.link.node_id,
                "prefix": prefix, "payload_keys": key, **changes}

    def block(self, **changes: Any) -> dict[str, Any]:
        block, expected, key = os.urandom(16) + random_prefix() + os.urandom(16), random_prefix(), os.urandom(16)
        self.ways_back[block] = expected, key
        return {"flow": self.request["flow"], "expiry": self.node.expiry(), "reply_block": block, "expected": expected,
                "payload_keys": key, **changes}

    def supply(self) -> None:
        """Until the flow wants no more."""
        wanted = self.node.nl.do("block-add", **self.block())
        while wanted["headers"] or wanted["blocks"]:
            if wanted["headers"] >= wanted["blocks"]:
                wanted = self.node.nl.do("header-add", **self.header())
            else:
                wanted = self.node.nl.do("block-add", **self.block())

    def open(self, cell: bytes) -> Body:
        """It must have a header, and blocks, that have not been used."""
        payload = encipher(self.headers.pop(cell[:PREFIX_SIZE]), cell[PREFIX_SIZE:])
        block, address, body = payload[16:440], payload[440:460], Body.unpack(payload[460:])
        ktap.equal(payload[:16] + address,
                   bytes(16) + self.request["token"] + struct.pack("!HBB", ends.PORT, socket.SOCK_DGRAM, 0))
        for new in (block, body.data) if body.type == BodyType.BLOCKS else (block,):
            assert new in self.ways_back and new not in self.blocks
            self.blocks.append(new)
        return body

    def receive(self, kind: int = BodyType.DATA) -> Body:
        """The next body of this type."""
        while (body := self.open(self.link.receive())).type != kind:
            pass
        return body

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq - 1

    def reply(self, body: Body) -> bytes:
        """A cell on the oldest block."""
        expected, key = self.ways_back.pop(block := self.blocks.pop(0))
        return expected + encipher(key, encipher(block[-16:], bytes(16) + body.pack(BACK_SIZE)))
