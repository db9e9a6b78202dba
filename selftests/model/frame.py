# SPDX-License-Identifier: GPL-2.0
"""Frames, and the lanes that they are sealed on."""

import struct
from typing import NamedTuple

from .layers import FRAME_SIZE, PacketType
from .link import FRAME_LANES, SEALED_START, LinkKeys
from .primitives import require

# Not the scapy layer, which would be most of the cost of a transfer.
CONTENT = struct.Struct(">BBHIII1024s")


class Content(NamedTuple):
    kind: int
    flags: int = 0
    circuit: int = 0
    value: int = 0
    payload: bytes = b""

    def __bytes__(self) -> bytes:
        return CONTENT.pack(self.kind, self.flags, 0, self.circuit, self.value, 0, self.payload)


class Writer:
    def __init__(self, keys: LinkKeys, lane: int | None = None) -> None:
        require(lane is not None or keys.unused_lanes, "no lane left")
        self.keys, self.lane, self.counter = keys, keys.unused_lanes.pop(0) if lane is None else lane, 0

    def seal(self, content: Content | bytes) -> bytes:
        self.counter += 1
        return self.keys.seal(bytes(content), self.lane, self.counter - 1, PacketType.FRAME)


class Reader:
    def __init__(self, keys: LinkKeys, lane: int) -> None:
        require(lane in FRAME_LANES, "bad lane")
        self.keys, self.lane, self.counter = keys, lane, 0

    def open(self, frame: bytes) -> Content:
        expected = SEALED_START.pack(PacketType.FRAME, self.lane, 0, self.keys.local_index, self.counter)
        require(len(frame) == FRAME_SIZE and frame.startswith(expected), "bad frame header")
        kind, flags, zero, circuit, value, zero2, payload = CONTENT.unpack(self.keys.decrypt(frame))
        if not self.counter:
            # Only now, or a forger could use lanes up.
            require(self.lane not in self.keys.accepted_lanes, "lane used twice")
            self.keys.accepted_lanes.add(self.lane)
        require(not zero and not zero2, "bad frame")
        self.counter += 1
        return Content(kind, flags, circuit, value, payload)
