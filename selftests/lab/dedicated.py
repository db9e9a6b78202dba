# SPDX-License-Identifier: GPL-2.0
"""A bare node's neighbour whose circuits have dedicated connections, inside ESP with keys that the test sets."""

import os
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from lib import ktap
from lib.netlink import pack_endpoint
from model.layers import BODY_SIZE, OPENING_SIZE

from .bare import Bare, network, tcp_socket
from .ipsec import CIRCUIT_PORT
from .network import Lab
from .sides import Leg, Side, await_input

# More addresses of the neighbours' host, since an address names a peer. All but the last are inside ESP.
FIRST, SECOND, THIRD, NAKED = ADDRESSES = [f"10.2.0.{number}" for number in range(3, 7)]


def protect(lab: Lab) -> None:
    """Put the TCP between the node and the addresses inside ESP, with new keys."""
    node = lab["node"].ipv4
    to_node = [f"src {address} dst {node}" for address in ADDRESSES if address != NAKED]
    from_node = [f"src {node} dst {address}" for address in ADDRESSES if address != NAKED]
    states = [f"xfrm state add {way} proto esp spi {spi} mode transport aead rfc4106(gcm(aes)) "
              f"0x{os.urandom(20).hex()} 128" for spi, way in enumerate(to_node + from_node, 4096)]
    for host, incoming in (lab["node"], to_node), (lab["peers"], from_node):
        policies = [f"xfrm policy add {way} proto tcp dir {'in' if way in incoming else 'out'} "
                    "tmpl proto esp mode transport" for way in to_node + from_node]
        host.ip("xfrm policy flush", "xfrm state flush", *states, *policies)


def net() -> Iterator[Lab]:
    """A fixture: the lab for one bare node, with the addresses."""
    with network("node") as lab:
        lab["peers"].ip(*(f"address add {address}/32 dev eth0" for address in ADDRESSES))
        protect(lab)
        yield lab


class DedicatedLeg(Leg):
    def __init__(self, node: Bare, sock: socket.socket) -> None:
        self.node, self.sock, self._reset = node, ktap.use(sock), False

    def send(self, *bodies: bytes) -> None:
        with suppress(ConnectionError):  # The next read finds it.
            self.sock.sendall(b"".join(bodies))

    def read(self, size: int = BODY_SIZE) -> bytes | None:
        data = b""
        while len(data) < size:
            await_input(self.node, self.sock, "a body or a close")
            try:
                piece = self.sock.recv(size - len(data))
            except ConnectionResetError:
                self._reset = True
                return None
            if not piece:
                assert not data, "the node closed in the middle of a body"
                return None
            data += piece
        return data

    def close(self) -> None:
        self.sock.shutdown(socket.SHUT_WR)

    def abort(self) -> None:
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()

    @property
    def aborted(self) -> bool:
        return self._reset


class Peer(Side):
    """The node needs circuit_port=CIRCUIT_PORT."""

    def __init__(self, node: Bare, address: str) -> None:
        super().__init__(node)
        self.address = address
        self.circuit_listener = ktap.use(tcp_socket(node.peers))
        self.circuit_listener.bind((self.address, CIRCUIT_PORT))
        self.circuit_listener.listen()
        node.nl.do("peer-set", node_id=self.neighbour.node_id, endpoint=pack_endpoint(self.address, CIRCUIT_PORT))

    def dial(self, address: str = "") -> DedicatedLeg:
        """Start a connection, from the peer's address or another, and do not wait for it."""
        leg = DedicatedLeg(self.node, tcp_socket(self.node.peers))
        leg.sock.bind((address or self.address, 0))
        leg.sock.setblocking(False)
        leg.sock.connect_ex((self.node.host.ipv4, CIRCUIT_PORT))
        leg.sock.settimeout(ktap.PATIENCE)
        return leg

    def was_dialed(self) -> bool:
        return bool(select.select([self.circuit_listener], [], [], 0)[0])

    def open(self, opening: bytes) -> DedicatedLeg:
        leg = self.dial()
        leg.opening = opening
        leg.send(opening)
        return leg

    def take(self) -> DedicatedLeg:
        await_input(self.node, self.circuit_listener, "the node's call")
        leg = DedicatedLeg(self.node, self.circuit_listener.accept()[0])
        leg.sock.settimeout(ktap.PATIENCE)
        leg.opening = leg.read(OPENING_SIZE) or b""
        return leg
