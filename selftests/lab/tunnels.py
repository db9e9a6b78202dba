# SPDX-License-Identifier: GPL-2.0
"""Hidden sessions and joined circuits at a bare node, with the test in hornetd's place."""

import itertools
import os
import socket
from typing import Any, NamedTuple

from lib import ktap
from model.ahdr import data_step, opening_step
from model.body import content
from model.circuit import Layer
from model.flow import Flow
from model.layers import INNER_SIZE, MESSAGE_SIZE, BodyType, Role
from model.primitives import Refused
from model.rendezvous import (
    NO_HANDLE,
    HiddenKeys,
    HiddenSession,
    JoinedEnd,
    Tunnel,
    cross,
    gamma_of,
    point_step,
    read_greeting,
)
from model.segment import make_fs

from .bare import Bare, Neighbour, route
from .sides import Side, opening_to, random_bodies

PORT = 7
# Leaves out of session-accept what only a hidden service gives.
NOT_HIDDEN = dict.fromkeys(("handles", "tunnel", "cookie", "forward_ahdr", "backward_ahdr", "forward_layers"))
_numbers = itertools.count(1 << 20)


def random_keys() -> HiddenKeys:
    return HiddenKeys(*(os.urandom(16) for _ in range(4)))


def add_service(node: Bare, **values: Any) -> bytes:
    identity = os.urandom(32)
    node.nl.do("service-set", identity=identity, **values)
    return identity


class Way(NamedTuple):
    """A tunnel of the node's. s and fs are those of its own hop."""

    id: int
    tunnel: Tunnel
    s: bytes
    fs: bytes

    def session(self, keys: HiddenKeys, far: bytes) -> dict[str, Any]:
        """What either end's netlink command says of a session through it."""
        return {"expiry": self.tunnel.expiry, "first_hop": self.tunnel.first_hop, "tx_key": keys.tx_key,
                "rx_key": keys.rx_key, "handles": keys.tx_handle + keys.rx_handle, "forward_ahdr": self.tunnel.ahdr,
                "forward_layers": b"".join(self.tunnel.tx_layers), "backward_ahdr": far}


class Point:
    """The model as a neighbour: a relay, the point behind it, and the owner of a tunnel to that."""

    def __init__(self, neighbour: Neighbour) -> None:
        self.node, self.neighbour, self._sv = neighbour.node, neighbour, os.urandom(32)
        out, back = route(self._mint(Role.RENDEZVOUS)), route(self._mint(Role.DELIVER))
        self.own = Tunnel(b"", self.node.expiry(), out.ahdr, back.ahdr, out.layers, back.layers)

    def _mint(self, role: Role) -> tuple[bytes, bytes]:
        s = os.urandom(16)
        return s, make_fs(self._sv, s, 1, self.node.expiry(), role)

    def way(self, **values: Any) -> Way:
        """Give the node a tunnel to this point."""
        number, expiry = next(_numbers), self.node.expiry()
        last = self.node.mint(number, Role.DELIVER, expiry)
        out, back = route(self._mint(Role.RELAY), self._mint(Role.RENDEZVOUS)), route(self._mint(Role.RELAY), last)
        self.node.nl.do("tunnel-set", **{"id": number, "expiry": expiry, "backward_layers": b"".join(back.layers),
                                         "tag": gamma_of(back.ahdr), **values})
        return Way(number, Tunnel(self.neighbour.node_id, expiry, out.ahdr, back.ahdr, out.layers, back.layers), *last)

    def pass_on(self, cell: bytes) -> bytes:
        """What reaches the node, of a cell that was sent through the model's tunnel."""
        return point_step([self._sv], cell).cell

    def cell(self, way: Way, message: bytes = b"", handle: bytes = NO_HANDLE) -> bytes:
        return self.pass_on(self.own.cell(way.tunnel.inner_ahdr, (message or os.urandom(MESSAGE_SIZE)) + handle))

    def receive(self) -> bytes:
        """The node's next cell, as it reaches the end of the model's tunnel."""
        try:
            return self.pass_on(data_step([self._sv], self.neighbour.receive()).cell)
        except Refused as refusal:
            raise AssertionError(f"the node sent a bad cell: {refusal!r}") from refusal


class Peer:
    """The model's end of a hidden flow."""

    def __init__(self, point: Point, source: bool, port: int = PORT, token: bytes = b"") -> None:
        self.point, self.node = point, point.node
        self.flow = Flow(token or os.urandom(16), port, source,
                         lambda _, cell: point.neighbour.send(point.pass_on(cell)))

    def _add_session(self, way: Way) -> dict[str, Any]:
        keys = random_keys()
        self.flow.sessions.append(HiddenSession(self.point.own, way.tunnel.inner_ahdr, keys, way.tunnel.expiry))
        self.keys = keys
        return way.session(keys.mirrored(), self.point.own.inner_ahdr)

    def inner(self, message: bytes) -> list[bytes]:
        """The message and the handle of the inner body for one cell of data."""
        session = self.flow.session
        assert isinstance(session, HiddenSession)
        inner = session.inner(self.flow.cut(message)[0])
        return [inner[:MESSAGE_SIZE], inner[MESSAGE_SIZE:INNER_SIZE]]

    def send(self, message: bytes) -> None:
        """All cells are made first, so that a slow machine does not outlast the node's wait for fragments."""
        for cell in [self.point.pass_on(self.flow.session.cell(body)) for body in self.flow.cut(message)]:
            self.point.neighbour.send(cell)

    def expect(self, kind: BodyType) -> bytes:
        """The data of the next body, which must be of this type. A source may send a path body at any time."""
        while True:
            try:
                self.flow.receive(self.flow.session, self.point.receive())
            except Refused as refusal:
                raise AssertionError(f"the node sent a bad body: {refusal!r}") from refusal
            body = self.flow.bodies[-1][1]
            if body.type == kind:
                return content(body)
            ktap.equal(body.type, BodyType.PATH)

    def message(self) -> bytes:
        while self.flow.messages.empty():
            self.expect(BodyType.DATA)
        return self.flow.messages.get()


class Client(Peer):
    """Of a service on the node."""

    def __init__(self, point: Point, way: Way, identity: bytes, port: int = PORT, token: bytes = b"") -> None:
        super().__init__(point, True, port, token)
        self.way, self.identity = way, identity

    def request(self, **changes: Any) -> dict[str, Any]:
        """For session-accept, with new keys."""
        return {"id": next(_numbers), "token": self.flow.token, "identity": self.identity, "port": self.flow.port,
                "protocol": 0, "socket_type": socket.SOCK_DGRAM, "tunnel": self.way.id, "cookie": os.urandom(16),
                **self._add_session(self.way), **changes}

    def confirm(self) -> bytes:
        """Returns the data of the ack."""
        self.flow.send_path()
        return self.expect(BodyType.ACK)

    def connect(self) -> dict[str, Any]:
        """Add a session, and confirm it. Returns the node's reply."""
        reply = self.node.nl.do("session-accept", **self.request())
        self.confirm()
        return reply


class Service(Peer):
    """For a client on the node."""

    def __init__(self, point: Point) -> None:
        super().__init__(point, False)

    def request(self, flow: int, way: Way, **changes: Any) -> dict[str, Any]:
        """For session-new, with new keys."""
        return {"id": way.id, "flow": flow, "backward_layers": b"".join(way.tunnel.rx_layers), **self._add_session(way),
                **changes}


class Half:
    """A circuit to the node as a point, with the model's copy of the node's layer."""

    def __init__(self, side: Side, cookie: bytes = b"") -> None:
        opening = opening_to(side, role=Role.RENDEZVOUS)
        self.leg, self.layer = side.open(opening), Layer(opening_step([side.node.sv], opening).key)
        self.end = JoinedEnd(True, bytes(16), bytes(16), [self.layer.key])
        if cookie:
            self.leg.send(greeting := self.end.greeting(cookie))
            read_greeting(self.layer, greeting)

    def send(self, to: "Half", count: int) -> list[bytes]:
        """Returns what the node should make of these bodies."""
        self.leg.send(*(bodies := random_bodies(count)))
        return [cross(self.layer, to.layer, body) for body in bodies]

    def reaches(self, other: "Half", count: int = 1) -> None:
        expected = self.send(other, count)
        ktap.equal([other.leg.receive() for _ in expected], expected)


def joined(a: Side, b: Side, cookie: bytes = b"") -> tuple[Half, Half]:
    cookie = cookie or os.urandom(16)
    first, second = Half(a, cookie), Half(b, cookie)
    first.reaches(second)
    second.reaches(first)
    return first, second
