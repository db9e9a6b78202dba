# SPDX-License-Identifier: GPL-2.0
"""Streams between the model and a socket on a bare node, with the test in hornetd's place."""

import itertools
import os
import select
import socket

import hornet
from lib import ktap
from lib.netlink import Netlink
from model.ahdr import circuit_key
from model.body import content
from model.circuit import BACKWARD, FORWARD, Layer, StreamEnd
from model.layers import FLAG_CIRCUIT, OPENING_CHDR, Body, BodyType, Role
from model.names import identity_text
from model.primitives import Refused
from model.rendezvous import read_greeting

from .bare import Bare
from .sides import Leg, Side, opening_of

PORT = 7
_numbers = itertools.count(1000)


def stream_socket(node: Bare) -> hornet.socket:
    """It is closed when the case ends."""
    with node.host.enter():
        sock = ktap.use(hornet.socket(socket.SOCK_STREAM))
    sock.settimeout(ktap.PATIENCE)
    return sock


def listen(node: Bare) -> hornet.socket:
    sock = stream_socket(node)
    sock.bind(("", PORT))
    sock.listen(128)
    return sock


class FarEnd:
    """The model's end of a stream, and the relay that a source has before it."""

    def __init__(self, leg: Leg, end: StreamEnd, relay: Layer | None = None) -> None:
        self.leg, self.end, self._relay = leg, end, relay

    def seal(self, body: Body) -> bytes:
        sealed = self.end.seal(body)
        return self._relay.apply(BACKWARD, sealed) if self._relay else sealed

    def make(self, kind: int, data: bytes = b"") -> bytes:
        return self.seal(self.end.body(kind, data))

    def send(self, kind: int, data: bytes = b"") -> None:
        self.leg.send(self.make(kind, data))

    def open(self, sealed: bytes) -> tuple[int, bytes]:
        try:
            body = self.end.open(self._relay.apply(FORWARD, sealed) if self._relay else sealed)
        except Refused as refusal:
            raise AssertionError(f"the node sent a bad body: {refusal!r}") from refusal
        return body.type, content(body)

    def receive(self) -> tuple[int, bytes]:
        return self.open(self.leg.receive())

    def cookie(self) -> bytes:
        """As a point would read it, from the first body of the node's circuit."""
        assert self._relay
        return read_greeting(self.end.layers[0], self._relay.apply(FORWARD, self.leg.receive()))


def set_up(side: Side) -> tuple[bytes, StreamEnd]:
    """Have the node accept a setup. Returns the opening and the source's end."""
    node, number, keys = side.node, next(_numbers), (os.urandom(16), os.urandom(16))
    node.nl.do("session-accept", id=number, token=os.urandom(16), identity=node.identity, port=PORT, protocol=0,
               socket_type=socket.SOCK_STREAM, expiry=node.expiry(), first_hop=side.neighbour.node_id,
               tx_key=keys[1], rx_key=keys[0])
    hop = node.mint(number, Role.DELIVER, flags=FLAG_CIRCUIT)
    return opening_of(hop), StreamEnd(True, *keys, [circuit_key(hop[0])])


def incoming(side: Side, listener: hornet.socket) -> tuple[socket.socket, FarEnd]:
    """A stream whose destination is the node."""
    opening, end = set_up(side)
    far = FarEnd(side.open(opening), end)
    ktap.equal(far.receive(), (BodyType.ACCEPT, b""))
    sock = ktap.use(listener.accept()[0])
    sock.settimeout(ktap.PATIENCE)
    return sock, far


class Dialer:
    """Makes streams whose source is the node."""

    def __init__(self, side: Side, events: Netlink | None = None) -> None:
        self.side, self.node, self.events = side, side.node, events or side.node.netlink("requests")

    def start(self, cookie: bytes | None = None) -> tuple[hornet.socket, FarEnd]:
        """The circuit is open, and the socket waits for the destination's first body."""
        sock, identity = stream_socket(self.node), os.urandom(32)
        sock.setblocking(False)
        with ktap.raises(BlockingIOError):
            sock.connect((identity_text(identity), PORT))
        sock.settimeout(ktap.PATIENCE)
        while (request := self.node.event(self.events, "flow-request-ntf"))["identity"] != identity:
            pass
        ktap.equal(request["socket_type"], socket.SOCK_STREAM)
        forward, backward, relay, last = (os.urandom(16) for _ in range(4))
        ahdr = os.urandom(336)
        self.node.nl.do("session-new", id=next(_numbers), flow=request["flow"], expiry=self.node.expiry(),
                        first_hop=self.side.neighbour.node_id, tx_key=forward, rx_key=backward, forward_ahdr=ahdr,
                        backward_ahdr=bytes(336), forward_layers=relay + last, backward_layers=bytes(32),
                        forward_path=os.urandom(32), backward_path=os.urandom(32), cookie=cookie)
        leg = self.side.take()
        ktap.equal(leg.opening, OPENING_CHDR + ahdr)
        return sock, FarEnd(leg, StreamEnd(False, backward, forward, [last]), Layer(relay))

    def connect(self) -> tuple[hornet.socket, FarEnd]:
        sock, far = self.start()
        far.send(BodyType.ACCEPT)
        assert select.select([], [sock], [], ktap.PATIENCE)[1], "connect did not finish"
        ktap.equal(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), 0)
        return sock, far
