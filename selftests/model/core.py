# SPDX-License-Identifier: GPL-2.0
"""Core: cells that each have a path of their own, and the two ends of a flow of them."""

import collections
import os
import queue
import random as chance
import threading
from collections.abc import Callable, Sequence

from .body import WINDOW, Damaged, Reassembly, checked, content, cut, make_body
from .layers import (
    BLOCK_SIZE,
    BODY_SIZE,
    CORE_BACK_SIZE,
    CORE_OUT_SIZE,
    FLAG_AFRESH,
    Body,
    BodyType,
    CellType,
    Chdr,
    Core,
    CoreOutgoing,
    ReplyBlock,
    Role,
)
from .primitives import Random, decipher, encipher, expiry_at, require, undo_layers
from .sphinx import Header, HeaderStep, Hop, make_header, make_slots
from .window import Window

Transmit = Callable[[bytes, bytes], None]

START_SIZE, MAX_BLOCKS = 392, 256
# The types that each end sends besides padding and data, and their lengths.
OUT_LENGTHS: dict[int, list[int]] = {BodyType.PATH: [0], BodyType.BLOCKS: [BLOCK_SIZE]}
BACK_LENGTHS: dict[int, list[int]] = {BodyType.ACK: [0], BodyType.CLOSE: [8]}


class CoreStep(HeaderStep):
    def __init__(self, secret: bytes, cell: bytes) -> None:
        super().__init__(secret, cell, CellType.CORE)
        self.core = Core(cell[8:])
        require(not self.slot.flags and self.slot.role in (Role.RELAY, Role.DELIVER), "bad action")

    def cell(self) -> bytes:
        return self.next_start() + encipher(self.keys.payload_key, self.core.core_payload)


def _unlayer(header: Header, payload: bytes) -> bytes:
    return undo_layers([keys.payload_key for keys in header.keys], payload)


def _read_body(head_and_data: bytes, lengths: dict[int, list[int]]) -> Body:
    body = Body(bytes(16) + head_and_data.ljust(BODY_SIZE - 16, b"\0"))
    require(body.type in (BodyType.PADDING, BodyType.DATA, *lengths) and body.seq < 1 << 63, "bad head")
    return checked(body, len(head_and_data) - 16, lengths)


def make_forward(hops: Sequence[Hop], expiry: int, scalar: bytes, random: Random = os.urandom) -> Header:
    """The last hop is the destination."""
    return make_header(hops, make_slots(hops, expiry, None, random), scalar, random, CellType.CORE)


class Block:
    """The way back for one reply. The destination gets only `public`."""

    def __init__(self, hops: Sequence[Hop], source: bytes, expiry: int, scalar: bytes,
                 random: Random = os.urandom) -> None:
        self.header = make_header(hops, make_slots(hops, expiry, source, random), scalar, random, CellType.CORE)
        self.public = ReplyBlock(hops[0].node_id + self.header.start + random(16))

    def open(self, cell: bytes) -> Body:
        require(cell.startswith(self.header.end), "not the reply")
        payload = decipher(self.public.reply_key, _unlayer(self.header, cell[START_SIZE:]))
        if any(payload[:16]):
            raise Damaged
        return _read_body(payload[16:], BACK_LENGTHS)


def make_cell(header: Header, outgoing: CoreOutgoing, body: Body) -> bytes:
    """`outgoing` has all but the body."""
    outgoing = outgoing.copy()
    outgoing.body = bytes(body)[16 : 32 + CORE_OUT_SIZE]
    return header.start + _unlayer(header, bytes(outgoing))


def open_outgoing(cell: bytes) -> tuple[CoreOutgoing, Body, list[ReplyBlock]]:
    """For a cell on which the destination has done a hop's step."""
    outgoing = CoreOutgoing(cell[START_SIZE:])
    if any(outgoing.zero):
        raise Damaged
    body, blocks = _read_body(outgoing.body, OUT_LENGTHS), [ReplyBlock(outgoing.block)]
    require(not outgoing.zero2 and body.flags in (0, FLAG_AFRESH * (body.type == BodyType.PATH)), "bad head")
    if body.type == BodyType.BLOCKS:
        blocks.append(ReplyBlock(content(body)))
    for layer in (Chdr(block.chdr) for block in blocks):
        require((layer.version, layer.type, layer.zero) == (1, CellType.CORE, 0), "bad reply block")
    return outgoing, body, blocks


def reply_cell(block: ReplyBlock, body: Body) -> bytes:
    return bytes(block.chdr + block.header) + encipher(block.reply_key, bytes(body)[: 32 + CORE_BACK_SIZE])


def refusal(block: ReplyBlock) -> bytes:
    return reply_cell(block, make_body(0, BodyType.CLOSE, bytes(8)))


class _End:
    """The node's lock protects it. bodies keeps all that arrived, for tests to look at."""

    def __init__(self, now: Callable[[], int], transmit: Transmit, lock: threading.RLock, seq: int) -> None:
        self._now, self._transmit, self._lock, self.seq = now, transmit, lock, seq
        self.bodies: list[Body] = []
        self.messages: queue.Queue[bytes] = queue.Queue()
        self._window, self._reassembly = Window(WINDOW), Reassembly()

    def _cut(self, message: bytes, size: int) -> list[Body]:
        bodies = cut(self.seq, message, size)
        self.seq += len(bodies)
        return bodies

    def _body(self, kind: BodyType, data: bytes = b"", flags: int = 0) -> Body:
        self.seq += 1
        return make_body(self.seq - 1, kind, data, flags=flags)

    def _accept(self, body: Body) -> bytes | None:
        """The message that it completes, if any. Order is not restored."""
        self._window.accept(body.seq)
        self.bodies.append(body)
        return self._reassembly.add(body) if body.type == BodyType.DATA else None


class CoreSource(_End):
    """relays draws a path, this end's neighbour first. The node takes each reply's block out of awaited."""

    def __init__(self, relays: Callable[[], list[Hop]], destination: Hop, source: bytes, port: int,
                 now: Callable[[], int], transmit: Transmit, awaited: dict[bytes, tuple["CoreSource", Block]],
                 lock: threading.RLock) -> None:
        super().__init__(now, transmit, lock, 0)
        self._relays, self._destination, self._source, self._awaited = relays, destination, source, awaited
        self.outgoing = CoreOutgoing(token=os.urandom(16), port=port)
        self.refused = threading.Event()
        self._upper: int | None = None

    def _block(self, expiry: int) -> bytes:
        block = Block(self._relays()[::-1], self._source, expiry, os.urandom(32))
        self._awaited[block.header.end] = self, block
        return bytes(block.public)

    def prepare(self, body: Body, expiry: int = 0) -> tuple[bytes, bytes]:
        """The first hop and the cell."""
        hops, expiry = [*self._relays(), self._destination], expiry or expiry_at(self._now())
        self.outgoing.block = self._block(expiry)
        return hops[0].node_id, make_cell(make_forward(hops, expiry, os.urandom(32)), self.outgoing, body)

    def send(self, message: bytes) -> None:
        with self._lock:
            # All are made first, so that a slow machine does not outlast the receiver's wait for fragments.
            for ready in [self.prepare(body) for body in self._cut(message, CORE_OUT_SIZE)]:
                self._transmit(*ready)

    def send_path(self, flags: int = 0) -> None:
        with self._lock:
            self._transmit(*self.prepare(self._body(BodyType.PATH, flags=flags)))

    def receive(self, block: Block, cell: bytes) -> None:
        body = block.open(cell)
        if body.type == BodyType.CLOSE and not any(content(body)):
            self.bodies.append(body)
            self.refused.set()
            return
        if body.seq >> 32 != self._upper:
            self._upper, self._window = body.seq >> 32, Window(WINDOW)
        if (message := self._accept(body)) is not None:
            self.messages.put(message)
        for _ in range(0, body.flags, 2):
            expiry = expiry_at(self._now())
            self._transmit(*self.prepare(self._body(BodyType.BLOCKS, self._block(expiry)), expiry))


class CoreDestination(_End):
    """It asks for blocks only when it has more to send than it has blocks for."""

    def __init__(self, port: int, now: Callable[[], int], transmit: Transmit, lock: threading.RLock) -> None:
        super().__init__(now, transmit, lock, chance.getrandbits(30) << 32)
        self.port, self._asked = port, 0
        self.blocks: collections.deque[tuple[int, ReplyBlock]] = collections.deque(maxlen=MAX_BLOCKS)
        self._waiting: collections.deque[Body] = collections.deque()

    def _flush(self) -> None:
        while self._waiting and self.blocks:
            expiry, block = self.blocks.popleft()
            if expiry > self._now():
                body = self._waiting.popleft()
                body.flags = min(max(len(self._waiting) - len(self.blocks) - self._asked, 0), 255)
                self._asked += body.flags
                self._transmit(block.first_hop, reply_cell(block, body))

    def send(self, message: bytes) -> None:
        with self._lock:
            self._waiting += self._cut(message, CORE_BACK_SIZE)
            self._flush()

    def close(self) -> None:
        with self._lock:
            self._waiting.append(self._body(BodyType.CLOSE, self._window.next.to_bytes(8)))
            self._flush()

    def receive(self, body: Body, blocks: list[ReplyBlock], expiry: int) -> None:
        message = self._accept(body)
        if body.flags & FLAG_AFRESH:
            self.blocks.clear()
        self.blocks += [(expiry, block) for block in blocks]
        self._asked = max(self._asked - len(blocks), 0)
        if body.type == BodyType.PATH:
            # The source has waited, so the blocks that were asked for may never come.
            self._asked = 0
            if not self._waiting:
                self._waiting.append(self._body(BodyType.ACK))
        elif message is not None and self.port:
            self.messages.put(message)
        elif message is not None and len(message) <= CORE_OUT_SIZE:
            self.send(message)
        self._flush()
