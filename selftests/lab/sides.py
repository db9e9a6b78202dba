# SPDX-License-Identifier: GPL-2.0
"""The model's side of a bare node's circuits, frame by frame and with no thread.

A Side is a neighbour, and a Leg is the stretch of one circuit between that neighbour and the node.
"""

import os
import select
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from lib import ktap
from model.ahdr import make_opening, opening_step
from model.circuit import BACKWARD, FORWARD, Layer
from model.frame import Content, Writer
from model.layers import BODY_SIZE, FLAG_CIRCUIT
from model.link import LinkKeys
from model.primitives import Refused, require
from model.shared import Channel, Connection

from .bare import Bare, tcp_socket
from .network import Lab


def has_input(node: Bare, sock: socket.socket, timeout: float) -> bool:
    """The neighbours answer probes meanwhile, or the node would give their circuits up."""
    deadline = time.monotonic() + timeout
    neighbours = {neighbour.sock: neighbour for neighbour in node.neighbours}
    while True:
        readable = select.select([sock, *neighbours], [], [], max(0, deadline - time.monotonic()))[0]
        for other in neighbours.keys() & readable:
            neighbours[other].read()
        if sock in readable or not readable:
            return bool(readable)


def await_input(node: Bare, sock: socket.socket, what: str) -> None:
    assert has_input(node, sock, ktap.PATIENCE), f"waited in vain for {what}"


@contextmanager
def counting(node: Bare, **drops: int) -> Iterator[None]:
    """The block must raise these drop counters by this much, and no others."""
    before = node.nl.counters()
    yield
    ktap.wait_for(lambda: sum(node.drops(before).values()) >= sum(drops.values()), f"the drops {drops}")
    ktap.equal(node.drops(before), drops)


class Wire(Connection):
    """A shared connection, closed when the case ends. It keeps the bytes that it sent and the frames that came."""

    def __init__(self, side: "Side", sock: socket.socket, caller: bool) -> None:
        super().__init__(self._write, side.find, side if caller else None)
        self.node, self.sock = side.node, ktap.use(sock)
        self.sent, self.over = bytearray(), False
        self.frames: list[Content] = []

    def _write(self, data: bytes) -> None:
        self.sent += data
        with suppress(ConnectionError):  # The next read finds it.
            self.sock.sendall(data)

    def _read(self, what: str) -> None:
        await_input(self.node, self.sock, what)
        data = b""
        with suppress(ConnectionError):
            data = self.sock.recv(1 << 16)
        try:
            self.frames.extend(self.receive(data))
        except Refused as refusal:
            raise AssertionError(f"the node broke a rule: {refusal}") from refusal
        if not data:
            self.over = True
            self.lost()

    def until(self, condition: Callable[[], object], what: str) -> None:
        while not condition():
            assert not self.over, f"the connection ended before {what}"
            self._read(what)

    def hang_up(self) -> None:
        self.sock.close()
        self.over = True

    def await_end(self) -> None:
        self.until(lambda: self.over, "the end of the connection")


class Leg(ABC):
    opening: bytes

    @abstractmethod
    def send(self, *bodies: bytes) -> None: ...

    @abstractmethod
    def read(self) -> bytes | None:
        """The next body, or None once the node has closed the circuit."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def abort(self) -> None: ...

    @property
    @abstractmethod
    def aborted(self) -> bool:
        """Whether the node's close was an abort."""

    def receive(self) -> bytes:
        body = self.read()
        assert body, "the node closed the circuit"
        return body

    def rest(self) -> list[bytes]:
        return list(iter(self.read, None))


class SharedLeg(Leg):
    """It gives credit only when the test does."""

    def __init__(self, wire: Wire, channel: Channel) -> None:
        self.wire, self.channel, self.opening, self.number = wire, channel, channel.opening, channel.number

    def send(self, *bodies: bytes) -> None:
        self.channel.send(*bodies)
        self.wire.until(lambda: not self.channel.outbox or self.channel.closed, "credit")

    def read(self) -> bytes | None:
        self.wire.until(lambda: self.channel.inbox or self.channel.closed, "a body or a close")
        return self.channel.inbox.popleft() if self.channel.inbox else None

    def close(self) -> None:
        self.channel.close()

    def abort(self) -> None:
        self.channel.abort()

    @property
    def aborted(self) -> bool:
        return self.channel.aborted


class Side:
    """A neighbour whose circuits share a connection. wire is the newest, whoever made it."""

    def __init__(self, node: Bare) -> None:
        self.node, self.neighbour = node, node.neighbour()
        self.listener = ktap.use(tcp_socket(node.peers))
        self.listener.bind(self.neighbour.sock.getsockname())
        self.listener.listen()
        self.wire: Wire | None = None

    def find(self, index: int) -> tuple[object, LinkKeys]:
        require(index in self.neighbour.all_keys, "unknown receiver")
        return self, self.neighbour.all_keys[index]

    def connect(self) -> Wire:
        """A connection on which nothing has been said."""
        wire = Wire(self, tcp_socket(self.node.peers), True)
        wire.sock.connect(self.node.endpoint)
        return wire

    def call(self, lane: int | None = None) -> Wire:
        wire = self.wire = self.connect()
        wire.call(Writer(self.neighbour.keys, lane))
        wire.until(lambda: wire.frames, "the answer to a hello")
        return wire

    def accept(self) -> Wire:
        """The node's call, with nothing read or answered yet."""
        await_input(self.node, self.listener, "the node's call")
        sock = self.listener.accept()[0]
        sock.settimeout(ktap.PATIENCE)
        self.wire = Wire(self, sock, False)
        return self.wire

    def was_called(self) -> bool:
        return bool(select.select([self.listener], [], [], 0)[0])

    def open(self, opening: bytes) -> Leg:
        wire = self.wire if self.wire and not self.wire.over else self.call()
        return SharedLeg(wire, wire.open(opening))

    def take(self) -> Leg:
        """The next circuit that the node opens."""
        wire = self.wire if self.wire and not self.wire.over else self.accept()
        wire.until(lambda: wire.opened, "an opening")
        return SharedLeg(wire, wire.opened.popleft())

    def refused(self, reason: str, *openings: bytes) -> None:
        """The node must close each of these circuits, and say nothing else."""
        with counting(self.node, **{reason: len(openings)}):
            for opening in openings:
                ktap.equal(self.open(opening).rest(), [])


def start(lab: Lab, **settings: Any) -> tuple[Bare, Side, Side]:
    """A node that takes circuits, until the case ends, and two neighbours."""
    node = ktap.use(Bare(lab, **{"cell_rate": 1000, "streams": 1, **settings}))
    return node, Side(node), Side(node)


def opening_of(*hops: tuple[bytes, bytes]) -> bytes:
    """From what Bare.mint() gives for each hop."""
    return make_opening([s for s, _ in hops], [fs for _, fs in hops])


def opening_to(side: Side, **fields: Any) -> bytes:
    return opening_of(side.node.mint(side.neighbour.id, **{"flags": FLAG_CIRCUIT, **fields}))


def random_bodies(count: int) -> list[bytes]:
    return [os.urandom(BODY_SIZE) for _ in range(count)]


class Through(NamedTuple):
    """A circuit that the node relays, and the model's copy of the node's layer."""

    previous: Leg
    next: Leg
    layer: Layer

    def send(self, direction: int, count: int) -> list[bytes]:
        """Returns what the node should make of these bodies."""
        self.legs(direction)[0].send(*(bodies := random_bodies(count)))
        return [self.layer.apply(direction, body) for body in bodies]

    def legs(self, direction: int) -> tuple[Leg, Leg]:
        """Where bodies go in, and where they come out."""
        return (self.previous, self.next) if direction == FORWARD else (self.next, self.previous)

    def carries(self, count: int = 1) -> None:
        for direction in FORWARD, BACKWARD:
            expected = self.send(direction, count)
            ktap.equal([self.legs(direction)[1].receive() for _ in expected], expected)


def through(a: Side, b: Side, opening: bytes = b"") -> Through:
    opening = opening or opening_to(b)
    step, previous, following = opening_step([a.node.sv], opening), a.open(opening), b.take()
    ktap.equal(following.opening, step.opening)
    return Through(previous, following, Layer(step.key))
