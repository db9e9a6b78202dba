# SPDX-License-Identifier: GPL-2.0
"""Flows between the model and a socket on a bare node, with the test in hornetd's place."""

import itertools
import os
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from model.ahdr import data_step
from model.body import Session, content, make_body
from model.flow import Flow
from model.layers import Body, BodyType, Role
from model.primitives import Refused
from model.segment import make_fs

from .bare import Bare, Neighbour, route

if TYPE_CHECKING:
    import hornet

PORT = 7
_numbers = itertools.count(1000)


def serve(node: Bare) -> "hornet.socket":
    sock = node.host.socket()
    sock.bind(("", PORT))
    return sock


def unread(sock: "hornet.socket") -> list[bytes]:
    """The messages that wait, which must not be empty ones."""
    timeout, messages = sock.gettimeout(), []
    sock.setblocking(False)
    try:
        while True:
            messages.append(sock.recv(1 << 16))
    except BlockingIOError:
        return messages
    finally:
        sock.settimeout(timeout)


class ModelSource:
    """A flow to a bare destination. Cells leave by way of entry, and come back straight to back."""

    def __init__(self, node: Bare, entry: Neighbour, back: Neighbour | None = None, port: int = PORT,
                 socket_type: int = socket.SOCK_DGRAM) -> None:
        self.node, self.entry, self.back, self.socket_type = node, entry, back or entry, socket_type
        self.flow = Flow(os.urandom(16), port, True, lambda _, cell: self.entry.send(cell))
        self._sv = os.urandom(32)

    def add_session(self, relays: Sequence[tuple[bytes, bytes]] = ()) -> Session:
        """relays are minted hops that lead from entry to the destination."""
        number, expiry, s = next(_numbers), self.node.expiry(), os.urandom(16)
        forward = route(*relays, self.node.mint(number, Role.DELIVER, expiry))
        backward = route((s, make_fs(self._sv, s, len(self.flow.sessions), expiry, Role.DELIVER)))
        session = Session(b"", expiry, os.urandom(16), os.urandom(16), forward.ahdr, backward.ahdr, forward.layers,
                          backward.layers)
        self.node.nl.do("session-accept", id=number, token=self.flow.token, identity=self.node.identity,
                        port=self.flow.port, protocol=0, socket_type=self.socket_type, expiry=expiry,
                        first_hop=self.back.node_id, tx_key=session.rx_key, rx_key=session.tx_key)
        self.flow.sessions.append(session)
        return session

    def receive(self) -> tuple[Session, Body]:
        try:
            segment, _, cell = data_step([self._sv], self.back.receive())
            self.flow.receive(self.flow.sessions[segment.id], cell)
        except Refused as refusal:
            raise AssertionError(f"the destination sent a bad cell: {refusal}") from refusal
        return self.flow.bodies[-1]

    def confirm(self) -> int:
        """Deliver the newest session's way back. Returns the damage that the destination reports."""
        self.flow.send_path()
        session, body = self.receive()
        assert session is self.flow.session and body.type == BodyType.ACK
        return int.from_bytes(content(body))

    def cell(self, message: bytes) -> bytes:
        return self.flow.session.cell(self.flow.cut(message)[0])

    def body(self, kind: int = BodyType.DATA, data: bytes = b"x", index: int = 0, count: int = 1) -> Body:
        return make_body(self.flow.take_seq(), kind, data, index, count)
